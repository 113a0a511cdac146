"""What `sync --watch` costs beside a fit, how soon it serves a new item, and what inserts pay for the recommender.

python -m tests.benchmarks.sync [--size N] [--users N] [--strategy NAME]
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psycopg
from psycopg import sql

from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from pycbf.jobs.sync import sync
from tests.benchmarks.workloads import load, server, workload

ROUNDS = 7
EDITS = 100
INSERTS = 2000


@contextmanager
def worker(dsn):
    """Runs the command as it is deployed. Yields a function that waits for its next report."""
    command = [sys.executable, "-m", "pycbf.cli", "sync", "bench", "--watch", "--json", "--dsn", dsn]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: json.loads(process.stdout.readline())
        finally:
            process.terminate()


def edit(db, work, random):
    """Give random items another item's first field, plus a word so that none stays as it was."""
    field = sql.Identifier(next(iter(work.fields)))
    edited, donors = random.choice(len(work.items), (2, EDITS), replace=False).tolist()
    query = (
        "UPDATE items SET {0} = concat(donor.{0}, ' revised') FROM unnest(%s::int[], %s::int[]) AS p (edited, donor) "
        "JOIN items AS donor ON donor.item_id = p.donor WHERE items.item_id = p.edited"
    )
    db.execute(sql.SQL(query).format(field), [edited, donors])


def seconds_until_served(db, work, user, key):
    """Add a copy of the user's best item, and ask for their list until the copy is in it."""
    fields = sql.SQL(", ").join(map(sql.Identifier, work.fields))
    copy = (
        "INSERT INTO items (item_id, {0}) SELECT %s, {0} FROM items "
        "WHERE item_id = (SELECT item_id FROM bench.recommend(%s, 1, strategy => 'content'))"
    )
    db.execute(sql.SQL(copy).format(fields), [key, user])
    started = time.perf_counter()
    served = "SELECT FROM bench.recommend(%s, strategy => 'content') WHERE item_id = %s AND source <> 'popular'"
    while not db.execute(served, [user, key]).rowcount:
        time.sleep(0.02)
    return time.perf_counter() - started


def insert_seconds(db, random):
    """Single-row transactions, in turns, into the bound table and into a copy that no recommender reads."""
    db.execute("CREATE TABLE unbound (LIKE likes INCLUDING ALL); INSERT INTO unbound TABLE likes")
    seconds = {"likes": [], "unbound": []}
    for pair in random.integers(400, size=(INSERTS, 2)).tolist():
        for table in random.permutation(list(seconds)):
            started = time.perf_counter()
            db.execute(f"INSERT INTO {table} (user_id, item_id) VALUES (%s, %s)", pair)
            seconds[table].append(time.perf_counter() - started)
    return np.median(seconds["likes"]), np.median(seconds["unbound"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--strategy", default="content")
    arguments = parser.parse_args()
    work, random = workload("recipes", arguments.size, arguments.users), np.random.default_rng(0)
    with server() as dsn, psycopg.connect(dsn, autocommit=True) as db:
        load(dsn, work, {"strategy": arguments.strategy})
        fitted = fit(db, "bench")
        print(f"{fitted.items:,} items, {fitted.users:,} users, {arguments.strategy}: fit {fitted.seconds:.1f} s")

        def show(label, seconds):
            print(f"{label}: {seconds:.2f} s, {seconds / fitted.seconds:.1%} of the fit")

        show("one sync, nothing changed", sync(db, "bench").seconds)
        edit(db, work, random)
        show(f"one sync, {EDITS} edits", sync(db, "bench").seconds)
        refreshed = refresh(db, "bench")
        show(
            f"refresh after it, {refreshed.shortlists:,} rebuilt and {refreshed.extended:,} extended", refreshed.seconds
        )

        edit(db, work, random)
        with worker(dsn) as next_report:
            next_report()  # the worker has started and read the model
            reports, waits = [], []
            for _ in range(ROUNDS):
                edit(db, work, random)
                reports.append(next_report())
            assert all(report["edited"] == EDITS for report in reports), reports
            show(f"watching, {EDITS} edits, median of {ROUNDS}", np.median([report["seconds"] for report in reports]))

            for number, user in enumerate(work.unchanged[:ROUNDS]):
                time.sleep(random.uniform(0, 1))  # so that items arrive at any point between two polls
                waits.append(seconds_until_served(db, work, user, len(work.items) + number))
                next_report()
            print(f"watching, a new item is served after: median {np.median(waits):.2f} s, worst {max(waits):.2f} s")

            bound, unbound = insert_seconds(db, random)
            print(f"watching, an insert of an interaction: {bound * 1000:.3f} ms, {bound / unbound:.2f} times unbound")


if __name__ == "__main__":
    main()
