"""What the command line and the Python API cost, beside bare psycopg.

Run with `python -m tests.benchmarks.interfaces`.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import psycopg

import pycbf
from pycbf.demo.catalogue import USERS
from pycbf.demo.setup import build
from pycbf.embedded.programs import programs
from tests.conftest import throwaway_cluster


def medians(ours, theirs, inputs):
    """The median seconds of each, taking turns so that both meet the same load and the same caches."""
    seconds = {ours: [], theirs: []}
    for turn, value in enumerate(inputs):
        for call in (ours, theirs) if turn % 2 else (theirs, ours):
            start = perf_counter()
            call(value)
            seconds[call].append(perf_counter() - start)
    return median(seconds[ours]), median(seconds[theirs])


def report(title, baseline, times, limit):
    ours, theirs = times
    print(f"{title}: {ours * 1e3:.3f} ms; {baseline}: {theirs * 1e3:.3f} ms")
    print(f"  {ours / theirs:.2f}x (limit {limit}x)")


def start_up():
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    times = medians(
        lambda _: run([Path(sys.executable).with_name("pycbf"), "--help"]),
        lambda _: run([sys.executable, "-c", "import psycopg"]),
        range(15),
    )
    report("pycbf --help", "import psycopg", times, 3)


def calls(dsn):
    with pycbf.connect(dsn, progress=pycbf.SILENT) as db, psycopg.connect(dsn, autocommit=True) as bare:
        db.install()
        demo = build(db)
        times = medians(
            demo.recommend,
            lambda user: bare.execute("SELECT * FROM demo.recommend(%s, %s)", [user, 10]).fetchall(),
            list(range(1, USERS + 1)) * 10,
        )
    report("recommend", "bare psycopg", times, 1.5)


def main():
    start_up()
    with throwaway_cluster(programs()) as cluster:
        cluster.start()
        calls(cluster.dsn)


if __name__ == "__main__":
    main()
