"""NDCG@10 of SQL's `recommend` after one `pycbf tune --apply`, with only the training rows in the database.

make bench ARGS="quality films:warm office --peers"

On a warm row it also times the tuned call beside the content one, and measures its recall.
"""

import argparse
from itertools import product

import numpy as np
import polars as pl
import psycopg

import pycbf
from pycbf.evaluation.metrics import accuracy
from tests.benchmarks import workloads
from tests.benchmarks.datasets import load
from tests.benchmarks.peers import PEERS, SETS, Task, peer_scores
from tests.benchmarks.timing import timed, timed_command

LISTS = """
SELECT ARRAY(SELECT r.item_id FROM bench.recommend(u.id, among => %s, exact => %s) AS r)
FROM unnest(%s::bigint[]) WITH ORDINALITY AS u (id, n) ORDER BY u.n
"""


def set_up(db, task):
    """Items and users have their row numbers as keys. Returns the recommender."""
    data, train = task.dataset, task.split.train
    log = {"user_id": train.users, "item_id": train.items, "rating": train.ratings, "unix_time": train.times}
    db.install()
    db.load(data.items.select(list(data.fields)).with_row_index("item_id"), "items", key="item_id")
    db.load(pl.DataFrame({name: values for name, values in log.items() if values is not None}), "log")
    db.query("CREATE INDEX ON log (user_id)")
    db.query("VACUUM ANALYZE")
    timed_by = False if train.times is None else "unix_time"
    options = {"like_threshold": data.like_threshold}
    return db.create("bench", "items", "log", fields=data.fields, time_column=timed_by, options=options)


def lists(connection, users, among=None, exact=False):
    rows = connection.execute(LISTS, [among, exact, [int(user) for user in users]])
    return np.array([(found + [-1] * 10)[:10] for (found,) in rows])


def ndcg(connection, task):
    split = task.split
    among = None if split.candidates.all() else np.flatnonzero(split.candidates).tolist()
    return accuracy(lists(connection, split.users, among), split.relevant)["ndcg"].mean()


def speeds(dsn, task):
    """Median milliseconds and recall: history unchanged, after a held-out like, and for a new user with that like."""
    split, figures = task.split, []
    chosen = np.random.default_rng(0).permutation(len(split.users))[: workloads.SAMPLE]
    users, liked = split.users[chosen].tolist(), split.relevant.indices[split.relevant.indptr[chosen]].tolist()
    rated = ", rating" if split.train.ratings is not None else ""
    insert = f"INSERT INTO log (user_id, item_id{rated}) SELECT *{rated and ', 5'} FROM unnest(%s::int[], %s::int[])"
    newcomers = [user + 10**6 for user in users]
    with psycopg.connect(dsn, autocommit=True) as connection, connection.transaction(force_rollback=True):
        for asking, added in (users, []), (users, liked), (newcomers, liked):
            connection.execute(insert, [asking[: len(added)], added])
            timing = timed(
                lambda user: connection.execute("SELECT * FROM bench.recommend(%s)", [user], prepare=True).fetchall(),
                asking,
            )
            exact = lists(connection, asking[:100], exact=True)
            found = [
                len({row[1] for row in rows} & set(best)) / 10
                for rows, best in zip(timing.results, exact, strict=False)
            ]
            figures.append(f"{timing.median:.2f} ms ({np.mean(found):.3f})")
    return ", ".join(figures)


def run(dsn, name, mode, peers):
    task = Task.of(load(name), mode)
    with pycbf.connect(dsn) as db:
        set_up(db, task).fit()
        print(f"{name} {mode}: content {ndcg(db.connection, task):.3f}", flush=True)
        if mode == "warm":
            print(f"  content calls: {speeds(dsn, task)}", flush=True)
        seconds, peak = timed_command(dsn, "tune", "--apply")
        strategy = db.recommender("bench").definition.options.get("strategy", "content")
        print(f"  tuned to {strategy} in {seconds:.0f} s, {peak:.1f} GB: {ndcg(db.connection, task):.3f}", flush=True)
        if mode == "warm":
            print(f"  tuned calls: {speeds(dsn, task)}", flush=True)
    if peers:
        print("  " + ", ".join(f"{peer} {score:.3f}" for peer, score in peer_scores(task).items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=SETS, help="a set, or set:warm or set:cold")
    parser.add_argument("--peers", action="store_true", help="also run implicit, LightFM and EASE")
    given = parser.parse_args()
    for row in given.rows:
        for name, mode in product(row.split(":")[:1], row.split(":")[1:] or PEERS):
            with workloads.server() as dsn:
                run(dsn, name, mode, given.peers)
