"""Each job, beside what one would write by hand or beside the job that it spares."""

import json
import time

import numpy as np
from distributed import LocalCluster

from pycbf.loading.files import load_frame
from tests.benchmarks import peers_in_sql, workloads
from tests.benchmarks.bench import OURS, THEIRS
from tests.benchmarks.sync import EDITS, edit
from tests.benchmarks.timing import timed_python

TIMED_FIT = """
import contextlib, json, sys, time, pycbf
steps = {}
class Timer(pycbf.Progress):
    @contextlib.contextmanager
    def step(self, title, total=None):
        started = time.perf_counter()
        yield lambda done: None
        steps[title] = time.perf_counter() - started
pycbf.connect(sys.argv[1], progress=Timer()).recommender("bench").fit()
print(json.dumps(steps))
"""
USER_STEPS = "Reading users", "Shortlists", "Publishing users"
SIZE = """
SELECT sum(pg_total_relation_size(oid))::float8 / 1e6 FROM pg_class
WHERE relkind IN ('r', 'm') AND oid::regclass::text ~ %s
"""
ONE_MORE_LIKE = """
INSERT INTO likes (user_id, item_id)
SELECT u, (SELECT item_id FROM bench.recommend(u, 1)) FROM generate_series(0, %s, %s) AS u
"""
DIGEST = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM cbf_bench.{} AS t"


def row(title, ours, peak=None, peer=None, theirs=None):
    return {"Job": title, "Ours": ours, "Peak GB": peak, "Peer": peer, "Its": theirs, "Ratio": theirs and theirs / ours}


def seconds(db, query, values=None):
    started = time.perf_counter()
    db.execute(query, values)
    return time.perf_counter() - started


def fit(bench):
    """A first fit, from Python, in a process of its own. The later likes are added after it."""
    with bench.connect() as db:
        if bench.results:
            db.execute("SELECT cbf.drop_recommender('bench'); DROP TABLE likes")
            workloads.load_likes(db, bench.work)
        bench.settle()
        total, peak, (steps,) = timed_python("-c", TIMED_FIT, bench.dsn)
        load_frame(db, bench.work.later, "likes", mode="append")
    steps = json.loads(steps)
    yield {"Step": "fit", "Seconds": total, "Peak GB": peak}
    yield {"Step": "its item side", "Seconds": total - sum(steps[title] for title in USER_STEPS)}
    yield from ({"Step": title, "Seconds": taken} for title, taken in steps.items())


def peer(bench):
    """Build the hand-written set-up."""
    with bench.connect() as db:
        parts = () if bench.truth.is_dense else peers_in_sql.notebook_vectors(db, bench.work.texts())
        parts += (peers_in_sql.set_up(db, bench.truth.vectors, bench.truth.profiles()),)
        title = " + ".join(map("{} {:.1f}".format, ("TfidfVectorizer", "COPY", "HNSW")[-len(parts) :], parts))
        yield row("fit, item side, s", bench.results["fit"][1]["Seconds"], None, title, sum(parts))
        ours, theirs = (db.execute(SIZE, [names]).fetchone()[0] for names in (OURS, THEIRS))
        yield row("on disk, MB", ours, None, "vectors, HNSW, profiles", theirs)
        db.execute(peers_in_sql.COUNT_LIKERS)


def upkeep(bench):
    users, whole_fit = bench.work.heavy, bench.results["fit"][0]["Seconds"]
    with bench.connect() as db:
        bench.command("refresh")
        yield from exports(bench, db)
        db.execute(ONE_MORE_LIKE, [users, 100])
        bench.settle()
        some = bench.command("refresh")
        db.execute(ONE_MORE_LIKE, [users, 1])
        bench.settle()
        full = bench.command("refresh")
        yield row("refresh, every user changed, s", *full)
        yield row("refresh, 1% changed, s", *some, "every user changed", full[0])
        db.execute(ONE_MORE_LIKE, [users, 100])
        yield row("CALL refresh(), 1% changed, s", seconds(db, "CALL bench.refresh()"))
        yield row("CALL forget(), s", seconds(db, "CALL bench.forget(0)"))
        yield row("status, s", *bench.command("status"))
        if not bench.truth.is_dense:
            edit(db, bench.work, np.random.default_rng(0))
            yield row(f"sync, {EDITS} edits, s", *bench.command("sync"), "fit", whole_fit)


def exports(bench, db):
    """The hand-written loop runs for a sample of the users, and its time is scaled up to all of them."""
    first = bench.results["calls"][0]
    count = int(min(bench.work.heavy, 5000 / first["By hand ms"]))
    query = first["_best"]["query"].replace("%(key)s", "u.id")
    bench.warm(THEIRS)
    with bench.connect() as by_hand:
        by_hand.execute(first["_best"]["settings"])
        loop = f"CREATE TEMP TABLE mail AS SELECT * FROM generate_series(1, {count}) AS u (id), LATERAL ({query}) AS r"
        theirs = seconds(by_hand, loop) * bench.work.heavy / count
    bench.warm(OURS)
    for title, *target in ("a table", "--into", "mail"), ("CSV", "--to", str(bench.folder / "mail.csv")):
        yield row(f"export to {title}, s", *bench.command("export", *target, "--replace"), "LATERAL loop", theirs)
    db.execute("DROP TABLE mail")


def on_dask(bench):
    """Two worker processes on this machine: what the detour costs, and whether it changes anything."""

    def stored():
        with bench.connect() as db:
            return [db.execute(DIGEST.format(table)).fetchone() for table in ("vectors", "neighbours", "shortlists")]

    local, expected = bench.command("fit")[0], stored()
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        remote = bench.command("fit", "--scheduler", cluster.scheduler_address)
    yield row("fit --scheduler, s", *remote, "fit", local) | {"Same rows": stored() == expected}
