"""The hand-written pgvector set-up, as strong as we can make it.

It has the recommender's own vectors, so both answer the same question. Every profile is ready and up to date, even
after a new like, and costs it nothing to keep so.
"""

import time
from itertools import pairwise

import numpy as np
from pgvector import SparseVector
from pgvector.psycopg import register_vector
from psycopg import sql
from sklearn.feature_extraction.text import TfidfVectorizer

from pycbf.store.binary import RAW, copy_in, packed_vectors

RECALL = 0.99
EF_SEARCH = (10, 20, 40, 60, 100, 150, 200, 300, 400, 600, 800, 1000)

# l2_normalize fetches an out-of-line profile once, rather than for every row.
RECOMMEND = """
SELECT v.item_id FROM hand_vectors AS v {join}
WHERE NOT EXISTS (SELECT FROM likes AS l WHERE l.user_id = %(key)s AND l.item_id = v.item_id)
ORDER BY v.vector <#> (SELECT l2_normalize(p.vector) FROM hand_profiles AS p WHERE p.user_id = %(key)s) LIMIT 10
"""
SIMILAR = """
SELECT v.item_id FROM hand_vectors AS v {join} WHERE v.item_id <> %(key)s
ORDER BY v.vector <#> (SELECT l2_normalize(o.vector) FROM hand_vectors AS o WHERE o.item_id = %(key)s) LIMIT 10
"""
TICKED = """
SELECT v.item_id FROM hand_vectors AS v
ORDER BY v.vector <#> (SELECT ('{' || %(key)s + 1 || ':1}/1000000000')::sparsevec) LIMIT 10
"""
AUDIENCE = """
SELECT v.user_id FROM hand_profiles AS v
WHERE v.user_id NOT IN (SELECT l.user_id FROM likes AS l WHERE l.item_id = %(key)s)
ORDER BY v.vector <#> (SELECT l2_normalize(o.vector) FROM hand_vectors AS o WHERE o.item_id = %(key)s) LIMIT 10
"""
POPULAR = """
SELECT p.item_id FROM likers AS p
WHERE NOT EXISTS (SELECT FROM likes AS l WHERE l.user_id = %(key)s AND l.item_id = p.item_id)
ORDER BY p.likers DESC LIMIT 10
"""
COUNT_LIKERS = """
DROP TABLE IF EXISTS likers;
CREATE TABLE likers AS SELECT item_id, count(*) AS likers FROM likes GROUP BY 1;
CREATE INDEX ON likers (likers DESC, item_id);
CREATE INDEX IF NOT EXISTS likes_by_item ON likes (item_id);
ANALYZE likers
"""
# Words and tags that a visitor might tick: one item in a thousand has each, or more.
COMMON_FEATURES = """
SELECT feature, field || '=' || label FROM cbf_bench.features
WHERE feature IS NOT NULL AND document_frequency > greatest(20, (SELECT sum(items) / 1000 FROM cbf_bench.tenants))
ORDER BY hashint4(feature) LIMIT %s
"""
SCAN_SETTINGS = "SET jit = off"


def query(template, condition=None):
    return template.format(join=f"JOIN items AS i ON i.item_id = v.item_id AND {condition}" if condition else "")


def set_up(db, vectors, profiles):
    """Make `hand_vectors` and `hand_profiles`. Gives the seconds for HNSW, with every core and room for its graph."""
    width = vectors.dense.shape[1]
    kind, column = ("vector", f"vector({width})") if width else ("sparsevec", "sparsevec(1000000000)")
    db.execute("DROP TABLE IF EXISTS hand_vectors, hand_profiles")
    for table, key, rows in ("hand_vectors", "item_id", vectors), ("hand_profiles", "user_id", profiles):
        db.execute(f"CREATE TABLE {table} ({key} bigint PRIMARY KEY, vector {column}) WITH (toast_tuple_target = 8160)")
        packed = ((row, parts[bool(width)]) for row, parts in enumerate(packed_vectors(rows)))
        copy_in(db.cursor(), sql.Identifier(table), {key: "int8", "vector": RAW}, packed)
    started = time.perf_counter()
    with db.transaction():
        db.execute("SET LOCAL maintenance_work_mem = '4GB'")
        db.execute(f"CREATE INDEX ON hand_vectors USING hnsw (vector {kind}_ip_ops)")
    seconds = time.perf_counter() - started
    db.execute("VACUUM ANALYZE hand_vectors, hand_profiles")
    return seconds


def index_settings(width):
    """Sorting is off, or the planner, which cannot know the recall, would choose for us."""
    return (
        f"{SCAN_SETTINGS}; SET enable_sort = off; SET hnsw.iterative_scan = relaxed_order; "
        f"SET hnsw.max_scan_tuples = 100000; SET hnsw.ef_search = {width}"
    )


def exact_query(text):
    """The same query in a form that the HNSW index cannot serve."""
    return text.replace("ORDER BY v.vector <#> (", "ORDER BY 0 + (v.vector <#> (").replace(") LIMIT 10", ")) LIMIT 10")


def notebook_vectors(db, texts):
    """The seconds for TfidfVectorizer and for pgvector-python's COPY."""
    register_vector(db)
    started = time.perf_counter()
    matrix = TfidfVectorizer(dtype=np.float32).fit_transform(texts)
    encoded = time.perf_counter()
    db.execute(f"CREATE TABLE notebook (item_id bigint PRIMARY KEY, vector sparsevec({matrix.shape[1]}))")
    with db.cursor().copy("COPY notebook FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "sparsevec"])
        # From slices of the arrays, as taking a row of the matrix costs several times more.
        for row, (start, stop) in enumerate(pairwise(matrix.indptr.tolist())):
            entries = zip(matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True)
            copy.write_row((row, SparseVector(dict(entries), matrix.shape[1])))
    copied = time.perf_counter()
    db.execute("DROP TABLE notebook")
    return encoded - started, copied - encoded
