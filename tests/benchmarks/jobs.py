"""The jobs beside what one would write by hand: `make bench ARGS="jobs fit"`, or `vectors`, or `export`."""

import re
import subprocess
import sys
import tempfile
import time
from functools import cache

import numpy as np
import psycopg
import Stemmer

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.features.languages import common_words
from pycbf.model import Model
from pycbf.models.options import StrategyOptions
from pycbf.store.reading import read_items
from pycbf.store.registry import lookup
from pycbf.store.writing import writing
from tests.benchmarks import peers_in_sql, workloads

SIZE = """
SELECT sum(pg_total_relation_size(oid)) / 2 ^ 20 FROM pg_class
WHERE relkind IN ('r', 'm') AND (relnamespace::regnamespace || '.' || relname) ~ %s
"""
# A small process stands between, as a child's peak starts at its parent's.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(dsn, *arguments):
    """Seconds and peak gigabytes of one run of the command line."""
    started = time.perf_counter()
    line = [sys.executable, "-m", "pycbf.cli", *arguments, "--quiet", "--dsn", dsn]
    peak = subprocess.run([sys.executable, "-c", PEAK, *line], stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, int(peak) / 2**20


def compare_fit(dsn, work):
    seconds, peak = command(dsn, "fit", "bench")
    print(f"pycbf fit: {seconds:.1f} s, {peak:.2f} GB at most")
    if "vector" not in work.fields.values():
        with psycopg.connect(dsn, autocommit=True) as db:
            parts = peers_in_sql.notebook_fit(db, work.texts())
        print(
            "TfidfVectorizer {:.1f} s + COPY {:.1f} s + HNSW {:.1f} s".format(*parts),
            f"= {sum(parts):.1f} s, {sum(parts) / seconds:.2f} times ours",
            flush=True,
        )


def compare_upkeep(dsn):
    with psycopg.connect(dsn, autocommit=True) as db:
        ours, theirs = (db.execute(SIZE, [names]).fetchone()[0] for names in (r"^(cbf_)?bench\.", r"^public\.hand_"))
    print(f"On disk: {ours:.0f} MB, against {theirs:.0f} MB by hand, {ours / theirs:.2f} times")
    print(f"pycbf refresh for the {2 * workloads.SAMPLE} changed users: {command(dsn, 'refresh', 'bench')[0]:.1f} s")


def fit():
    work = workloads.workload("recipes")
    with workloads.server() as dsn:
        workloads.load(dsn, work)
        compare_fit(dsn, work)


def vectors():
    """From the items' table to stored vectors. The peer stems each distinct word only once."""
    work = workloads.workload("recipes", users=500)
    work.fields = {name: kind for name, kind in work.fields.items() if kind == "text"}
    words, stop_words = re.compile(r"\b\w\w+\b").findall, set(common_words("english"))
    stem = cache(Stemmer.Stemmer("english").stemWord)
    with workloads.server() as dsn, psycopg.connect(dsn, autocommit=True) as db:
        workloads.load(dsn, work)
        recommender, started = lookup(db, "bench"), time.perf_counter()
        with writing(db, recommender) as writer:
            catalogue, columns = read_items(writer.cursor, recommender, work.fields)
            encoder, encoded = Encoder.fit(parse_fields(work.fields), columns, keys=catalogue.keys)
            writer.encoder(encoder)
            writer.vectors(Model(catalogue, encoded, StrategyOptions()), np.arange(len(catalogue)))
        ours, started = time.perf_counter() - started, time.perf_counter()
        texts = [text for (text,) in db.execute(f"SELECT concat_ws(' ', {', '.join(work.fields)}) FROM items")]
        peers_in_sql.notebook_vectors(
            db, texts, analyzer=lambda text: [stem(word) for word in words(text.lower()) if word not in stop_words]
        )
        theirs = time.perf_counter() - started
    print(f"Text to stored vectors: {ours:.1f} s, against {theirs:.1f} s, {theirs / ours:.1f}x")


def export(users=100_000):
    """The hand-written loop runs for 1,000 users, and its time is scaled up to all of them."""
    from tests.benchmarks import serving

    work = workloads.workload("recipes", users=int(users))
    with (
        workloads.server() as dsn,
        psycopg.connect(dsn, autocommit=True) as db,
        tempfile.TemporaryDirectory() as folder,
    ):
        workloads.load(dsn, work)
        print("pycbf fit: {:.0f} s, {:.2f} GB at most".format(*command(dsn, "fit", "bench")), flush=True)
        truth, _ = serving.after_fit(db, work)
        call = serving.calls(work)[0]
        way, _ = serving.hand_written(dsn, call, truth.judge(call)[1])
        text = peers_in_sql.query(peers_in_sql.RECOMMEND).replace("%(key)s", "u.id")
        if way.startswith("HNSW"):
            next(name for name in peers_in_sql.plans(db) if name == way)
        else:
            text = peers_in_sql.exact_query(text)
        started = time.perf_counter()
        db.execute(f"CREATE TABLE by_hand AS SELECT * FROM generate_series(0, 999) AS u (id), LATERAL ({text}) AS r")
        theirs = (time.perf_counter() - started) * work.heavy / 1000
        print(f"LATERAL loop ({way}), scaled to {work.heavy:,} users: {theirs:.0f} s")
        for flag, target in ("--into", "mail"), ("--to", f"{folder}/mail.csv"), ("--to", f"{folder}/mail.parquet"):
            seconds, peak = command(dsn, "export", "bench", flag, target)
            print(
                f"export to {target.split('.')[-1]}: {seconds:.0f} s, {peak:.2f} GB, {theirs / seconds:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    part, *given = sys.argv[1:] or ["fit"]
    {run.__name__: run for run in (fit, vectors, export)}[part](*given)
