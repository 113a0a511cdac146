"""What the parts of the scale benchmark share."""

import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psycopg

from pycbf.store.reading import read_vectors
from pycbf.store.registry import lookup
from pycbf.store.statements import transaction
from tests.benchmarks.truth import Truth
from tests.benchmarks.workloads import Workload

# A small process stands between, as a child's peak starts at its parent's.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
CACHE = """
SELECT count(pg_prewarm(oid, 'read')) FROM pg_class WHERE relkind IN ('r', 'm', 'i', 't') AND oid > 16384
"""


@dataclass
class Bench:
    dsn: str
    work: Workload
    results: dict  # the rows of the parts that have run
    folder: Path

    def connect(self):
        return psycopg.connect(self.dsn, autocommit=True)

    @cached_property
    def truth(self):
        with self.connect() as db, transaction(db) as cursor:
            return Truth(self.work, read_vectors(cursor, lookup(db, "bench"))[1])

    def settle(self):
        """Finish the writing that is under way, and bring every table into the operating system's cache."""
        with self.connect() as db:
            for step in "VACUUM", "CHECKPOINT", "CREATE EXTENSION IF NOT EXISTS pg_prewarm", CACHE:
                db.execute(step)

    def python(self, *arguments):
        """Seconds, peak gigabytes and output of a new process."""
        started = time.perf_counter()
        line = [sys.executable, "-c", PEAK, sys.executable, *arguments]
        *output, peak = subprocess.run(line, stdout=subprocess.PIPE, check=True, text=True).stdout.splitlines()
        return time.perf_counter() - started, int(peak) * 1024 / 1e9, output

    def command(self, name, *arguments):
        """Seconds and peak gigabytes of a `pycbf` command."""
        return self.python("-m", "pycbf.cli", name, "bench", *arguments, "--quiet", "--dsn", self.dsn)[:2]
