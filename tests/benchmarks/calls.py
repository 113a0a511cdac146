"""Each SQL call beside the hand-written pgvector query, and beside SciPy, NumPy or FAISS in process."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pycbf.embedded.programs import programs
from tests.benchmarks import peers_in_sql as hand
from tests.benchmarks.bench import OURS, THEIRS
from tests.benchmarks.timing import WARM_UP, timed
from tests.benchmarks.truth import recall
from tests.benchmarks.workloads import SAMPLE

MAIN = 4  # the first calls, which also go through pgbench, Python and the command line
FEW = WARM_UP + 50
SCANS = WARM_UP + 6
CLIENTS, SECONDS, DRAWN = 4, 5, 50_000


@dataclass(frozen=True)
class Call:
    title: str
    keys: list[int]
    ours: str
    theirs: str | None = None  # None where SQL by hand has no plain equal: the call then stands beside the first
    question: Callable | None = None  # from a key, where the rows should be the exact top 10
    indexed: bool = True  # whether HNSW may serve theirs
    value: Callable = lambda key: None  # from a key, for %(value)s


def calls(bench):
    work, truth, random = bench.work, bench.truth, np.random.default_rng(1)
    users, few, by_hand = work.unchanged, work.unchanged[:FEW], hand.query(hand.RECOMMEND)
    items = random.choice(len(work.items), SAMPLE, replace=False).tolist()
    boost = json.dumps([{"where": {"bucket": {"lt": 100}}, "add": 0.05}])

    def ours(function, arguments="%(key)s"):
        return f"SELECT * FROM bench.{function}({arguments})"

    def recommend(arguments):
        return ours("recommend", f"%(key)s, {arguments}")

    def filtered(title, keys, passing):
        condition, theirs = json.dumps({"bucket": {"lt": passing}}), hand.query(hand.RECOMMEND, f"i.bucket < {passing}")
        return Call(title, keys, recommend(f"filter => '{condition}'"), theirs, partial(truth.of_user, passing=passing))

    def some_items(key):
        return np.random.default_rng(key).choice(len(work.items), 100).tolist()

    yield Call("recommend, history unchanged", users, ours("recommend"), by_hand, truth.of_user)
    yield Call("recommend, one new like", work.changed, ours("recommend"), by_hand, truth.of_user)
    yield Call("similar_items", items, ours("similar_items"), hand.query(hand.SIMILAR), truth.of_item)
    yield Call("recommend, new user with 5 likes", work.newcomers, ours("recommend"), by_hand, truth.of_user)
    yield Call(
        "recommend_for, 5 likes", work.newcomers, ours("recommend_for", "%(value)s::bigint[]"), by_hand, truth.of_user,
        value=lambda key: truth.likes[[key]].indices.tolist(),
    )  # fmt: skip
    if not truth.is_dense:
        with bench.connect() as db:
            ticked = dict(db.execute(hand.COMMON_FEATURES, [FEW]).fetchall())
        ask = ours("recommend_for", "features => ARRAY[%(value)s]")
        yield Call("recommend_for, one feature", list(ticked), ask, hand.TICKED, truth.of_feature, value=ticked.get)
    yield Call("recommend, unknown user", [-1 - user for user in few], ours("recommend"), hand.POPULAR, indexed=False)
    yield Call("recommend, 10,000 interactions", [work.heavy] * 2 * WARM_UP, ours("recommend"), by_hand, truth.of_user)
    yield filtered("filter, half pass", few, 500)
    yield filtered("filter, 5% pass", few, 50)
    yield filtered("filter, 0.1% pass", few[: 2 * WARM_UP], 1)
    among = by_hand.replace("WHERE NOT", "WHERE v.item_id = ANY(%(value)s::bigint[]) AND NOT")
    yield Call("among 100", few, recommend("among => %(value)s::bigint[]"), among, indexed=False, value=some_items)
    yield Call("exact", few[:SCANS], recommend("exact => true"), by_hand, truth.of_user, indexed=False)
    yield Call("scores, best 10", few[:SCANS], ours("scores") + " ORDER BY distance LIMIT 10", by_hand, indexed=False)
    narrowed = ours("scores") + " JOIN items USING (item_id) WHERE bucket < 1 ORDER BY distance LIMIT 10"
    yield Call(
        "scores, joined to 0.1%", few[:SCANS], narrowed, hand.query(hand.RECOMMEND, "i.bucket < 1"), indexed=False
    )
    yield Call("audience", items[:SCANS], ours("audience"), hand.AUDIENCE, indexed=False)
    yield Call("diversity 0.3", few, recommend("diversity => 0.3"))
    yield Call("max_per", few, recommend("""max_per => '{"bucket": 1}'"""))
    yield Call("boost a tenth", few, recommend(f"boost => '{boost}'"))
    yield Call("second page", few, recommend("skip => 10"))
    yield Call("explain", few, ours("explain", "%(key)s, %(key)s"))
    yield Call("taste", few, ours("taste"))
    yield Call("item_features", items[:FEW], ours("item_features"))


def run(db, text, call, count=None):
    cursor = db.cursor()
    inputs = [{"key": key, "value": call.value(key)} for key in call.keys[:count]]
    return timed(lambda values: cursor.execute(text, values, prepare=True).fetchall(), inputs)


def hand_written(bench, call, answers):
    """The exact scan and each HNSW width that is tried: its settings, query, timing and recall."""
    bench.warm(THEIRS)
    with bench.connect() as db:
        db.execute(hand.SCAN_SETTINGS)
        text = hand.exact_query(call.theirs)
        exact = run(db, text, call, SCANS if call.indexed else None)
        yield {"way": "exact", "settings": hand.SCAN_SETTINGS, "query": text, "timing": exact, "recall": 1.0}
        if not call.indexed:
            return
        bench.warm(THEIRS)
        for width in hand.EF_SEARCH:
            db.execute(settings := hand.index_settings(width))
            timing = run(db, call.theirs, call, 2 * WARM_UP)
            if timing.median > 1.5 * exact.median:
                return
            # A width that is far off on a few keys is not tried on all.
            for count in FEW, None:
                if recall(first_column(timing), answers) >= hand.RECALL - 0.03:
                    timing = run(db, call.theirs, call, count)
            found = recall(first_column(timing), answers)
            yield {
                "way": f"HNSW {width}",
                "settings": settings,
                "query": call.theirs,
                "timing": timing,
                "recall": found,
            }
            if found >= hand.RECALL:
                return


def first_column(timing, column=0):
    return [[row[column] for row in rows] for rows in timing.results]


def compared(bench, call):
    bench.warm(OURS)
    with bench.connect() as db:
        ours = run(db, call.ours, call)
    row = {"Call": call.title, "Median ms": ours.median, "p99 ms": ours.p99, "Recall": None}
    if call.theirs is None:
        return row
    truth, questions = bench.truth, [call.question(key) for key in call.keys] if call.question else []
    answers = truth.right_answers(questions)
    ways = list(hand_written(bench, call, answers))
    best = min((way for way in ways if way["recall"] >= hand.RECALL), key=lambda way: way["timing"].median)
    return row | {
        "Recall": recall(first_column(ours, 1), answers) if answers else None,
        "By hand ms": best["timing"].median,
        "Its p99": best["timing"].p99,
        "Its way": best["way"],
        "Ratio": None,
        "In process ms": timed(truth.best, questions[:SCANS]).median if answers else None,
        **({"FAISS ms": truth.faiss_median(questions, answers) if answers else None} if truth.is_dense else {}),
        "_best": {name: best[name] for name in ("settings", "query")},
        "_ways": [(way["way"], way["timing"].median, way["recall"]) for way in ways],
    }


def latency(bench):
    bench.settle()
    first = None
    for call in calls(bench):
        row = compared(bench, call)
        first = first or row
        yield row | {"Ratio": row.get("By hand ms", first["By hand ms"]) / row["Median ms"]}


def main_calls(bench):
    """Each of the main calls, with the settings and the query that did best by hand."""
    return zip(calls(bench), [row["_best"] for row in bench.results["calls"][:MAIN]], strict=False)


def throughput(bench):
    """A returning user or an item is drawn from many, so that little is in PostgreSQL's own cache."""

    def per_second(tables, query, keys, settings=""):
        bench.warm(tables)
        draw = f"\\set n random(1, {len(keys)})\n"
        key = f"('{{{','.join(map(str, keys))}}}'::int[])[:n]"
        options = " ".join(f"-c{name}={value}" for name, value in re.findall(r"SET (\S+) = (\w+)", settings))
        line = [programs() / "bin/pgbench", "-n", "-Mprepared", f"-c{CLIENTS}", f"-T{SECONDS}", "-f-", bench.dsn]
        script = draw + query.replace("%(key)s", f"({key})")
        done = subprocess.run(
            line, input=script, env={"PGOPTIONS": options}, capture_output=True, text=True, check=True
        )
        return float(re.search(r"tps = ([\d.]+)", done.stdout)[1])

    random, returning = np.random.default_rng(2), np.setdiff1d(np.arange(bench.work.heavy), bench.work.later["user_id"])
    everyone = {0: random.permutation(returning)[:DRAWN], 2: random.permutation(len(bench.work.items))[:DRAWN]}
    for number, (call, best) in enumerate(main_calls(bench)):
        keys = everyone.get(number, call.keys)
        ours, theirs = per_second(OURS, call.ours, keys), per_second(THEIRS, best["query"], keys, best["settings"])
        yield {"Call": call.title, "Calls a second": ours, "By hand": theirs, "Ratio": ours / theirs}
