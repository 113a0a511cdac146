"""Time `load_file` against psql's \\copy of the same generated CSV, and show its peak memory at two sizes.

    python tests/benchmarks/loading.py DSN [--rows 10000000] [--psql PATH]

It needs Linux, and works in a schema of its own, which it drops.
Both sides run as fresh processes, start-up included.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psycopg

LOAD = """
import sys, psycopg
from pycbf.loading.files import load_file
with psycopg.connect(sys.argv[1]) as connection:
    load_file(connection, sys.argv[2], "loading_benchmark.interactions")
# getrusage would report the parent's peak, which a child inherits.
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
CREATE = """CREATE TABLE loading_benchmark.interactions
    (user_id bigint, item_id bigint, rating double precision, rated_at timestamptz)"""


def generate(path, rows):
    random = np.random.default_rng(0)
    pl.DataFrame(
        {
            "user_id": random.integers(1, 200_000, rows),
            "item_id": random.integers(1, 50_000, rows),
            "rating": random.integers(1, 11, rows) / 2,
            "rated_at": random.integers(1_500_000_000, 1_700_000_000, rows),
        }
    ).with_columns(pl.from_epoch("rated_at")).write_csv(path, datetime_format="%F %T")


def measure(connection, command, rows):
    """The seconds and peak megabytes of a command that fills the table."""
    connection.execute("DROP TABLE IF EXISTS loading_benchmark.interactions")
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.perf_counter() - start
    assert connection.execute("SELECT count(*) FROM loading_benchmark.interactions").fetchone() == (rows,)
    return seconds, int(output or 0) / 1024


def compare(connection, arguments, path, rows):
    generate(path, rows)
    copy = rf"\copy loading_benchmark.interactions FROM '{path}' (FORMAT csv, HEADER)"
    psql = [arguments.psql, "-Xq", "-v", "ON_ERROR_STOP=1", "-c", CREATE, "-c", copy, arguments.dsn]
    ours = [sys.executable, "-c", LOAD, arguments.dsn, path]
    runs = [(*measure(connection, psql, rows), *measure(connection, ours, rows)) for _ in range(arguments.runs)]
    theirs, _, seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    print(f"{rows:>12,} {theirs:>9.2f} {seconds:>9.2f} {seconds / theirs:>6.2f} {megabytes:>8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dsn")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--psql", default="psql")
    arguments = parser.parse_args()
    with psycopg.connect(arguments.dsn, autocommit=True) as connection, TemporaryDirectory() as folder:
        connection.execute("CREATE SCHEMA loading_benchmark")
        try:
            print(f"{'rows':>12} {'psql, s':>9} {'pycbf, s':>9} {'ratio':>6} {'peak MB':>8}")
            for rows in (arguments.rows // 10, arguments.rows):
                compare(connection, arguments, Path(folder, "interactions.csv"), rows)
        finally:
            connection.execute("DROP SCHEMA loading_benchmark CASCADE")


if __name__ == "__main__":
    main()
