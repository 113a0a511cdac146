"""Each strategy's fit and calls, and the jobs that choose between them, through Python."""

import time

import pycbf
from pycbf.models.options import STRATEGIES
from tests.benchmarks.calls import FEW
from tests.benchmarks.timing import timed

BUDGET = 20


def taken(job, **options):
    started = time.perf_counter()
    job(**options)
    return time.perf_counter() - started


def measured(recommender, users):
    """The median, and the recall against the same strategy's exact list. A tie with the tenth counts."""
    timing = timed(recommender.recommend, users)
    floors = [recommender.recommend(user, exact=True)[-1]["score"] - 2e-6 for user in users]
    hits = [row["score"] >= floor for rows, floor in zip(timing.results, floors, strict=True) for row in rows]
    return timing.median, sum(hits) / len(hits)


def each(bench):
    """No query by hand blends signals, so the ratios are to the hand-written content query."""
    work, by_hand = bench.work, [row["By hand ms"] for row in bench.results["calls"][:4]]
    unchanged, changed, sources = work.unchanged[:FEW], work.changed[:FEW], work.newcomers[:FEW]
    add = "INSERT INTO likes (user_id, item_id) SELECT %s, item_id FROM bench.recommend(%s, %s, strategy => 'content')"
    with pycbf.connect(bench.dsn, progress=pycbf.SILENT) as db:
        recommender = db.recommender("bench")
        for strategy in STRATEGIES:
            recommender.alter(options={"strategy": strategy})
            row = {"Strategy": strategy, "Fit s": taken(recommender.fit)}
            with db.connection.transaction(force_rollback=True):
                db.connection.cursor().executemany(add, [(user, user, 1) for user in changed])
                db.connection.cursor().executemany(add, [(-1 - user, user, 5) for user in sources])
                cases = {"Unchanged": unchanged, "New like": changed, "New user": [-1 - user for user in sources]}
                for (title, users), theirs in zip(cases.items(), [*by_hand[:2], by_hand[3]], strict=True):
                    median, found = measured(recommender, users)
                    row |= {f"{title} ms": median, f"{title} ratio": theirs / median, f"{title} recall": found}
            yield row
        recommender.alter(options={"strategy": "content"})
        yield {"Strategy": "evaluate content", "Fit s": taken(recommender.evaluate)}
        yield {"Strategy": f"tune, budget {BUDGET} s", "Fit s": taken(recommender.tune, budget=BUDGET)}
