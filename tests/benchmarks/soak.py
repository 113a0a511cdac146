"""pgbench reads and writes while fit, refresh and sync loop, and the jobs, their connections and the server are killed.

python -m tests.benchmarks.soak [--items N] [--faults N] [--seconds N] [--seed N]

Exits with 1 on a reader's error, a mixed model, a lost change to an item, or a table that keeps growing.
"""

import argparse
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

import pycbf
from pycbf.client.servers import UnreachableError
from pycbf.embedded.cluster import Cluster
from pycbf.embedded.programs import programs
from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from pycbf.store.changes import Fitted
from pycbf.store.install import install
from pycbf.store.reading import read_items, read_vectors
from pycbf.store.registry import lookup
from pycbf.store.writing import writing
from tests.support.shop import MIXED, Shop

USERS, EVENTS = 100, 2000
JOBS = ("fit", "refresh", "sync 1", "sync 2")
SETTLING_SECONDS = 45  # less than a worker waits between thorough passes, which would hide a missed write

# Stored rankings agree with the stored vectors only if both come from the same model.
CHECK = """
CREATE FUNCTION read_and_check(who int, what int) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    ASSERT (
        SELECT count(*) = 10 AND every((abs(a.score - b.score) < 1e-5) IS TRUE)
        FROM shop.recommend(who) a FULL JOIN shop.recommend(who, exact => true) b USING (rank)
    ), 'mixed model: recommend';
    ASSERT (
        SELECT count(*) = 10 AND every((abs(a.score - b.score) < 1e-5) IS TRUE)
        FROM shop.similar_items(what) a FULL JOIN shop.similar_items(what, exact => true) b USING (rank)
    ), 'mixed model: similar_items';
    ASSERT NOT EXISTS (SELECT FROM shop.recommend(who) JOIN events USING (item_id) WHERE user_id = who), 'seen item';
    PERFORM FROM shop.explain(who, what);
    PERFORM FROM shop.audience(what, 3);
END $$
"""
DRAW = """
\\set who random(0, {users} - 1)
\\set what random(0, {items} - 1)
\\set donor random(0, {items} - 1)
\\set event random(1, {events})
\\set kind random(1, 10)
"""
READ = "SELECT read_and_check(:who, :what);"
# Keys come from fixed ranges, so the application's own tables stay the same size.
WRITE = """
\\if :kind <= 6
INSERT INTO events (id, user_id, item_id) VALUES (:event, :who, :what)
    ON CONFLICT (id) DO UPDATE SET user_id = excluded.user_id, item_id = excluded.item_id;
\\elif :kind <= 8
INSERT INTO items (id, title, tags, style, store, in_stock)
    SELECT :what, left(title, 30) || ' any' || :who, tags, style, 1, true FROM items WHERE id = :donor
    ON CONFLICT (id) DO UPDATE SET title = excluded.title, style = excluded.style;
\\elif :kind = 9
UPDATE items SET in_stock = :who > 20 WHERE id = :what;
\\else
DELETE FROM items WHERE id = :what;
\\endif
"""
SIZES = """
SELECT oid::regclass::text, pg_total_relation_size(oid) FROM pg_class
WHERE relnamespace::regnamespace::text IN ('shop', 'cbf_shop') AND relkind IN ('r', 'm')
"""


def run_job(job, dsn, finished):
    """Runs until it is killed. Only a lost connection is excused; any other error ends the process."""

    def count(_=None):
        finished.value += 1

    while True:
        with suppress(psycopg.OperationalError, UnreachableError):
            if job.startswith("sync"):
                pycbf.connect(dsn, progress=pycbf.SILENT).watch("shop", interval=0.2, on_sync=count)
            with psycopg.connect(dsn, autocommit=True) as db:
                count({"fit": fit, "refresh": refresh}[job](db, "shop"))
        time.sleep(random.uniform(0, 6 if job == "fit" else 2))


class Jobs:
    """Forked from a process that has done the imports, so that a kill finds them at work."""

    def __init__(self, dsn):
        self.dsn, self.context = dsn, multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["pycbf.jobs.fit", "pycbf.jobs.watch", "pycbf.client.database"])
        self.finished = {job: self.context.RawValue("i") for job in JOBS}
        self.processes, self.crashed = {}, []

    def start(self, job):
        dsn = make_conninfo(self.dsn, application_name=job)
        self.processes[job] = self.context.Process(target=run_job, args=(job, dsn, self.finished[job]))
        self.processes[job].start()

    def kill(self, *jobs):
        for job in jobs or list(self.processes):
            process = self.processes.pop(job)
            self.crashed += [] if process.is_alive() else [job]
            process.kill()
            process.join()


class Traffic:
    """Two readers and a writer."""

    def __init__(self, cluster, folder, items):
        self.cluster, self.folder, self.running = cluster, folder, {}
        self.errors, self.transactions = [], Counter()
        for name, script in (("reads", READ), ("writes", WRITE)):
            (folder / name).write_text(DRAW.format(users=USERS, items=items, events=EVENTS) + script)

    def start(self):
        for name, clients, rate in (("reads", 2, 20), ("writes", 1, 20)):
            options = ["-n", "-T86400", "-P1", f"-c{clients}", f"-R{rate}", "-f", self.folder / name]
            with (self.folder / f"{name}.log").open("w") as log:
                command = [self.cluster.bin("pgbench"), *options, self.cluster.dsn]
                self.running[name] = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)

    def take_stock(self):
        """Whatever pgbench has said beside its progress is an error."""
        for name, process in self.running.items():
            self.errors += [] if process.poll() is None else [f"{name}: pgbench ended"]
            last = 0
            for line in (self.folder / f"{name}.log").read_text().splitlines():
                if line.startswith("progress:") and ", 0 failed" in line:
                    seconds, rate = float(line.split()[1]), float(line.split()[3])
                    self.transactions[name] += round((seconds - last) * rate)
                    last = seconds
                else:
                    self.errors.append(f"{name}: {line}")

    def stop(self):
        while self.running:
            _, process = self.running.popitem()
            process.kill()
            process.wait()


def query(dsn, text, values=None):
    with psycopg.connect(dsn, autocommit=True) as db:
        return db.execute(text, values).fetchall()


def inflict(fault, job, cluster, jobs, traffic):
    if fault == "server":
        traffic.take_stock()
        cluster.stop("immediate")
        traffic.stop()
        cluster.start()
        traffic.start()
    elif fault == "process":
        jobs.kill(job)
        jobs.start(job)
    else:
        kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
        deadline = time.monotonic() + 30
        while not query(cluster.dsn, kill, [job]):
            assert time.monotonic() < deadline, f"{job} does not connect"
            time.sleep(0.2)


def lost_changes(dsn):
    """How many items are missing, left over or wrongly encoded once the workers have had time, by encoding all anew."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while query(dsn, "SELECT unsynced_items FROM cbf.status") != [(0,)] and time.monotonic() < deadline:
        time.sleep(0.5)
    with psycopg.connect(dsn, autocommit=True) as db, writing(db, lookup(db, "shop")) as writer:
        fitted = Fitted.read(writer)
        items, columns = read_items(writer.cursor, writer.recommender, fitted.fields)
        catalogue, stored = read_vectors(writer.cursor, writer.recommender)
    if items.keys != catalogue.keys:
        return len(set(items.keys) ^ set(catalogue.keys))
    wanted = fitted.encoder.transform(columns, keys=items.keys)
    return int(
        (abs(wanted.sparse - stored.sparse).sum(axis=1) + abs(wanted.dense - stored.dense).sum(axis=1) > 1e-4).sum()
    )


def growing(sizes):
    """The tables that grew by more than a third, and 256 kB, over the second half of the run."""
    middle, last = sizes[len(sizes) // 2], sizes[-1]
    return {table: (middle[table], size) for table, size in last.items() if size > middle[table] * 4 / 3 + 2**18}


def soak(cluster, folder, arguments):
    with psycopg.connect(cluster.dsn, autocommit=True) as db:
        install(db)
        Shop(db, items=arguments.items, users=USERS).create(MIXED, options={"eligible": {"in_stock": True}})
        db.execute(
            "INSERT INTO events (user_id, item_id) SELECT n %% %s, n %% %s FROM generate_series("
            "(SELECT count(*) FROM events), %s) AS n",
            [USERS, arguments.items, EVENTS],
        )
        db.execute(CHECK)
    draw = random.Random(arguments.seed)
    faults = [(draw.choice(["process", "connection"]), draw.choice(JOBS)) for _ in range(arguments.faults - 1)]
    faults.insert(draw.randrange(len(faults) + 1), ("server", None))
    jobs, traffic, sizes = Jobs(cluster.dsn), Traffic(cluster, folder, arguments.items), []
    with ExitStack() as stack:
        stack.callback(jobs.kill)
        stack.callback(traffic.stop)
        for job in JOBS:
            jobs.start(job)
        traffic.start()
        for fault, job in faults:
            time.sleep(draw.uniform(0, 2 * arguments.seconds / len(faults)))
            inflict(fault, job, cluster, jobs, traffic)
            sizes.append(dict(query(cluster.dsn, SIZES)))
        traffic.take_stock()
        jobs.kill("fit", "refresh")
        traffic.stop()
        lost = lost_changes(cluster.dsn)

    finished = {job: count.value for job, count in jobs.finished.items()}
    print("faults:", dict(Counter(fault for fault, _ in faults)))
    print("transactions:", dict(traffic.transactions), "finished runs:", finished)
    print("MB at each quarter:", [round(sum(sizes[(len(sizes) - 1) * n // 4].values()) / 1e6, 1) for n in range(5)])
    recorded = "SELECT DISTINCT job, error FROM cbf.runs WHERE error IS NOT NULL"
    return {
        "errors of readers and writers, mixed models among them": traffic.errors[:10],
        "errors of jobs": query(cluster.dsn, recorded) + jobs.crashed,
        "jobs that never finished": [job for job, count in finished.items() if not count],
        "lost changes": lost,
        "growing tables": growing(sizes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"items": 1000, "faults": 50, "seconds": 300, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pycbf-soak-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        cluster = Cluster(Path(name) / "cluster", programs())
        cluster.start()
        try:
            findings = soak(cluster, Path(name), arguments)
        finally:
            cluster.stop("immediate")
    for what, found in findings.items():
        print(f"{what}: {found or 'none'}")
    sys.exit(any(findings.values()))


if __name__ == "__main__":
    main()
