"""Each SQL call beside the hand-written pgvector query and beside SciPy or NumPy in process; and the fit.

make bench ARGS="serving recipes papers dense"
"""

import argparse
import json
import time
from dataclasses import dataclass

import numpy as np
import psycopg
from scipy.sparse import csr_array

from pycbf.loading.files import load_frame
from pycbf.store.reading import read_vectors
from pycbf.store.registry import lookup
from pycbf.store.statements import transaction
from tests.benchmarks import jobs, peers_in_sql, workloads
from tests.benchmarks.timing import Timing, timed

RECALL = 0.99


@dataclass(frozen=True)
class Call:
    title: str
    keys: list[int]
    ours: str
    passing: int = 1000  # in a thousand items
    of_item: bool = False
    ranks: bool = True  # whether its rows should be the exact top 10


def calls(work):
    def recommend(arguments=""):
        return f"SELECT * FROM bench.recommend(%(key)s, 10{arguments})"

    def filtered(passing):
        return recommend(f", filter => '{json.dumps({'bucket': {'lt': passing}})}'")

    boost = json.dumps([{"where": {"bucket": {"lt": 100}}, "add": 0.05}])
    users, few = work.unchanged, work.unchanged[:50]
    items = np.random.default_rng(1).choice(len(work.items), workloads.SAMPLE).tolist()
    return [
        Call("recommend, history unchanged", users, recommend()),
        Call("recommend, one new like", work.changed, recommend()),
        Call("similar_items", items, "SELECT * FROM bench.similar_items(%(key)s, 10)", of_item=True),
        Call("recommend, new user with 5 likes", work.newcomers, recommend()),
        Call("filter, half pass", users, filtered(500), 500),
        Call("filter, 5% pass", few, filtered(50), 50),
        Call("filter, 0.1% pass", few, filtered(1), 1),
        Call("recommend, 10,000 interactions", [work.heavy] * 10, recommend()),
        Call("diversity 0.3", users, recommend(", diversity => 0.3"), ranks=False),
        Call("max_per", users, recommend(""", max_per => '{"bucket": 1}'"""), ranks=False),
        Call("boost a tenth", users, recommend(f", boost => '{boost}'"), ranks=False),
        Call("explain", users, "SELECT * FROM bench.explain(%(key)s, %(key)s)", ranks=False),
        Call("taste", users, "SELECT * FROM bench.taste(%(key)s)", ranks=False),
    ]  # fmt: skip


class Truth:
    """Exact scores, by SciPy and NumPy. `best` is also the in-process peer."""

    def __init__(self, work, vectors):
        pairs = work.likes.vstack(work.later)
        shape = (work.heavy + 1, len(vectors))
        self.likes = csr_array((np.ones(len(pairs), np.float32), (pairs["user_id"], pairs["item_id"])), shape)
        self.vectors = vectors
        self.profiles = vectors.summed(self.likes).storable().unit()
        self.buckets = work.items["bucket"].to_numpy()
        self.matrix = vectors.dense if vectors.dense.shape[1] else vectors.sparse

    def prepared(self, call, key):
        """The profile as one array, and the items to leave out."""
        query = (self.vectors if call.of_item else self.profiles)[key : key + 1]
        seen = [key] if call.of_item else self.likes[[key]].indices
        hidden = np.concatenate([seen, np.flatnonzero(self.buckets >= call.passing)])
        return (query.dense[0] if query.dense.size else query.sparse.toarray()[0]), hidden

    def best(self, query, hidden):
        scores = self.matrix @ query
        scores[hidden] = -np.inf
        top = np.argpartition(scores, -10)[-10:]
        return top[np.argsort(-scores[top])], scores

    def judge(self, call):
        """The peer's timing, and a function that gives the recall of lists of items. A tie with the tenth counts."""
        good, seconds = {}, []
        for key in call.keys:
            query, hidden = self.prepared(call, key)
            started = time.perf_counter()
            top, scores = self.best(query, hidden)
            seconds.append(time.perf_counter() - started)
            good[key] = set(np.flatnonzero(scores >= scores[top[-1]] - 1e-6).tolist())

        def recall(lists):
            return np.mean([len(good[key] & set(found)) / 10 for key, found in zip(call.keys, lists, strict=False)])

        return Timing(np.array(seconds), []), recall


def run(db, text, keys):
    cursor = db.cursor()
    return timed(lambda key: cursor.execute(text, {"key": key}, prepare=True).fetchall(), keys)


def hand_written(dsn, call, recall):
    """The fastest of the exact scan and the HNSW settings that find 99% of the top 10."""
    condition = f"i.bucket < {call.passing}" if call.passing < 1000 else None
    text = peers_in_sql.query(peers_in_sql.SIMILAR if call.of_item else peers_in_sql.RECOMMEND, condition)
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute("SET jit = off")
        exact = run(db, peers_in_sql.exact_query(text), call.keys[:20])
        for name in peers_in_sql.plans(db):
            if run(db, text, call.keys[:5]).median > 2 * exact.median:
                break
            timing = run(db, text, call.keys)
            if recall([[row[0] for row in rows] for rows in timing.results]) >= RECALL:
                return min((name, timing), ("exact scan", exact), key=lambda way: way[1].median)
    return "exact scan", exact


def compare(dsn, work, truth):
    """One row for each call. Those that do not return the top 10 stand beside the first call's peers."""
    rows = []
    for call in calls(work):
        with psycopg.connect(dsn, autocommit=True) as db:
            ours = run(db, call.ours, call.keys)
        row = {"call": call.title, "median": ours.median, "p99": ours.p99, "recall": None}
        if call.ranks:
            in_process, recall = truth.judge(call)
            way, hand = hand_written(dsn, call, recall)
            row |= {
                "recall": recall([[found[1] for found in result] for result in ours.results]),
                "way": way,
                "hand": hand.median,
                "hand_p99": hand.p99,
                "hand_recall": recall([[found[0] for found in result] for result in hand.results]),
                "in_process": in_process.median,
            }
        rows.append(rows[0] | row if rows else row)
        print(line(rows[-1]), flush=True)
    return rows


HEADER = (
    "| Call | Median ms | p99 ms | Recall | By hand: median, p99, recall | Ratio | In process ms | Ratio |\n"
    "|---|---|---|---|---|---|---|---|"
)


def line(row):
    recall = "" if row["recall"] is None else f"{row['recall']:.3f}"
    return (
        f"| {row['call']} | {row['median']:.2f} | {row['p99']:.2f} | {recall} "
        f"| {row['hand']:.1f}, {row['hand_p99']:.1f}, {row['hand_recall']:.3f} ({row['way']}) "
        f"| {row['hand'] / row['median']:.1f}x | {row['in_process']:.1f} | {row['in_process'] / row['median']:.1f}x |"
    )


def after_fit(db, work):
    """Add the later likes, and build the hand-written set-up. Gives the truth and the HNSW build's seconds."""
    load_frame(db, work.later, "likes", mode="append")
    with transaction(db) as cursor:
        truth = Truth(work, read_vectors(cursor, lookup(db, "bench"))[1])
    return truth, peers_in_sql.set_up(db, truth.vectors, truth.profiles)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["recipes", "papers"], help="recipes, papers or dense")
    parser.add_argument("--items", type=int, help="grow or shrink recipes or dense to this many")
    parser.add_argument("--users", type=int, default=10_000, help="how many to generate")
    given = parser.parse_args()
    for name in given.sets:
        work = workloads.workload(name, given.items, given.users)
        print(f"\n{name}: {len(work.items):,} items, {work.heavy:,} users, {len(work.likes):,} likes")
        with workloads.server() as dsn:
            workloads.load(dsn, work)
            jobs.compare_fit(dsn, work)
            with psycopg.connect(dsn, autocommit=True) as db:
                truth, seconds = after_fit(db, work)
                db.execute("CHECKPOINT")
            print(f"HNSW build on our vectors: {seconds:.1f} s\n\n{HEADER}")
            compare(dsn, work, truth)
            jobs.compare_upkeep(dsn)


if __name__ == "__main__":
    main()
