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


def query(template, condition=None):
    return template.format(join=f"JOIN items AS i ON i.item_id = v.item_id AND {condition}" if condition else "")


def build_index(db, table, kind):
    """Seconds for the HNSW build, with enough memory for the graph and every core."""
    started = time.perf_counter()
    with db.transaction():
        db.execute("SET LOCAL maintenance_work_mem = '4GB'")
        db.execute(f"CREATE INDEX {table}_hnsw ON {table} USING hnsw (vector {kind}_ip_ops)")
    return time.perf_counter() - started


def set_up(db, vectors, profiles):
    """`hand_vectors` and `hand_profiles`, keyed by row number."""
    width = vectors.dense.shape[1]
    kind, column = ("vector", f"vector({width})") if width else ("sparsevec", "sparsevec(1000000000)")
    for table, key, rows in ("hand_vectors", "item_id", vectors), ("hand_profiles", "user_id", profiles):
        db.execute(f"CREATE TABLE {table} ({key} bigint PRIMARY KEY, vector {column}) WITH (toast_tuple_target = 8160)")
        packed = ((row, parts[bool(width)]) for row, parts in enumerate(packed_vectors(rows)))
        copy_in(db.cursor(), sql.Identifier(table), {key: "int8", "vector": RAW}, packed)
    seconds = build_index(db, "hand_vectors", kind)
    db.execute("VACUUM ANALYZE hand_vectors, hand_profiles")
    return seconds


def plans(db):
    """Set the session up for each way to run the query in turn, cheapest first, and yield its name."""
    db.execute("SET jit = off; SET hnsw.iterative_scan = relaxed_order; SET hnsw.max_scan_tuples = 100000")
    db.execute("SET enable_sort = off")  # or the planner, which cannot know the recall, chooses for us
    for ef_search in EF_SEARCH:
        db.execute(f"SET hnsw.ef_search = {ef_search}")
        yield f"HNSW {ef_search}"


def exact_query(text):
    """The same query in a form that the HNSW index cannot serve."""
    return text.replace("ORDER BY v.vector <#> (", "ORDER BY 0 + (v.vector <#> (").replace(") LIMIT 10", ")) LIMIT 10")


def notebook_vectors(db, texts, **options):
    """Make the table `notebook`. Gives the seconds for TfidfVectorizer and for pgvector-python's COPY."""
    register_vector(db)
    started = time.perf_counter()
    matrix = TfidfVectorizer(dtype=np.float32, **options).fit_transform(texts)
    encoded = time.perf_counter()
    db.execute(f"CREATE TABLE notebook (item_id bigint PRIMARY KEY, vector sparsevec({matrix.shape[1]}))")
    with db.cursor().copy("COPY notebook FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "sparsevec"])
        # From slices of the arrays, as taking a row of the matrix costs several times more.
        for row, (start, stop) in enumerate(pairwise(matrix.indptr.tolist())):
            entries = zip(matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True)
            copy.write_row((row, SparseVector(dict(entries), matrix.shape[1])))
    return encoded - started, time.perf_counter() - encoded


def notebook_fit(db, texts):
    """Those two, and the seconds for the HNSW build."""
    seconds = notebook_vectors(db, texts)
    db.execute("DELETE FROM notebook WHERE length(sparsevec_send(vector)) > 12 + 8 * 1000")  # HNSW's limit
    seconds += (build_index(db, "notebook", "sparsevec"),)
    db.execute("DROP TABLE notebook")
    return seconds
