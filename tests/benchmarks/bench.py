"""What the parts of the scale benchmark share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psycopg

from pycbf.store.reading import read_vectors
from pycbf.store.registry import lookup
from pycbf.store.statements import transaction
from tests.benchmarks.timing import timed_command
from tests.benchmarks.truth import Truth
from tests.benchmarks.workloads import Workload

OURS, THEIRS = r"^(cbf_)?bench\.", "^hand_"
CACHE = """
WITH tables AS (
    SELECT unnest(ARRAY[oid, reltoastrelid]) AS oid FROM pg_class
    WHERE relkind IN ('r', 'm') AND oid::regclass::text ~ %s
)
SELECT count(pg_prewarm(oid, 'read'))
FROM (SELECT oid FROM tables UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE tables)) AS t WHERE oid > 0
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
        """Finish the writing that is under way."""
        with self.connect() as db:
            for step in "VACUUM", "CHECKPOINT", "CREATE EXTENSION IF NOT EXISTS pg_prewarm":
                db.execute(step)
        self.warm(OURS)

    def warm(self, tables):
        """Bring one side's tables into the operating system's cache, which a virtual machine may soon empty."""
        with self.connect() as db:
            db.execute(CACHE, [f"{tables}|^(items|likes|likers)$"])

    def command(self, name, *arguments):
        return timed_command(self.dsn, name, *arguments)
