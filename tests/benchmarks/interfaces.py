"""The main calls through Python and the command line, beside bare psycopg and psql."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import pycbf
from pycbf.embedded.programs import programs
from tests.benchmarks.calls import main_calls

run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def compared(title, ours, peer, theirs, inputs):
    """They take turns, so that both meet the same load and the same caches."""
    seconds = {ours: [], theirs: []}
    for turn, value in enumerate(inputs):
        for call in (ours, theirs) if turn % 2 else (theirs, ours):
            start = perf_counter()
            call(value)
            seconds[call].append(perf_counter() - start)
    ours, theirs = 1000 * median(seconds[ours]), 1000 * median(seconds[theirs])
    return {"Call": title, "Median ms": ours, "Peer": peer, "Its ms": theirs, "Ratio": theirs / ours}


def through_each(bench, db, call, best):
    command, psql = Path(sys.executable).with_name("pycbf"), programs() / "bin/psql"
    of_item, recommender = "similar" in call.title, db.recommender("bench")
    yield compared(
        f"Python: {call.title}",
        recommender.similar_items if of_item else recommender.recommend,
        "psycopg, our SQL",
        lambda key: db.connection.execute(call.ours, {"key": key}).fetchall(),
        call.keys * 2,
    )
    yield compared(
        f"command: {call.title}",
        lambda key: run([command, "recommend", "bench", *["--similar-to"] * of_item, str(key), "--dsn", bench.dsn]),
        "psql, by hand",
        lambda key: run([psql, "-X", bench.dsn, "-c", best["settings"], "-c", best["query"] % {"key": key}]),
        call.keys[:5],
    )


def calls(bench):
    with pycbf.connect(bench.dsn, progress=pycbf.SILENT) as db:
        for call, best in main_calls(bench):
            yield from through_each(bench, db, call, best)
    yield compared(
        "command: --help",
        lambda _: run([Path(sys.executable).with_name("pycbf"), "--help"]),
        "import psycopg",
        lambda _: run([sys.executable, "-c", "import psycopg"]),
        range(7),
    )
