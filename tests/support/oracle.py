"""What every function should return, by brute force from the application's rows and the stored vectors."""

import operator
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import reduce
from math import hypot

import numpy as np
import pytest
from psycopg.rows import dict_row
from scipy.sparse import csr_array, hstack

TOLERANCE = 3e-6  # float32 vectors, and scores rounded to six decimals
ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def days(interval):
    return timedelta(days=float(interval.removesuffix(" days")))


def value_of(row, name):
    return reduce(lambda inside, key: (inside or {}).get(key), name.split("."), row)


def holds(value, operation, operand):
    many = operand if isinstance(operand, list) else [operand]
    if operation in ("eq", "ne"):
        return (value == operand) == (operation == "eq")
    if value is None:
        return False
    if operation == "in":
        return value in many
    if operation in ("contains", "overlaps"):
        return (all if operation == "contains" else any)(one in value for one in many)
    return ORDERINGS[operation](value, datetime.fromisoformat(operand) if isinstance(value, datetime) else operand)


def passes(row, conditions):
    def one(name, wanted):
        if name == "not":
            return not passes(row, wanted)
        if name in ("and", "or"):
            return (all if name == "and" else any)(passes(row, part) for part in wanted)
        if not isinstance(wanted, dict):
            wanted = {"in" if isinstance(wanted, list) else "eq": wanted}
        return all(holds(value_of(row, name), *test) for test in wanted.items())

    return all(one(*condition) for condition in (conditions or {}).items())


def stored_vectors(db, name):
    """The keys of the items that have a vector, and a float64 row for each."""
    rows = db.execute(
        f"SELECT item_id, sparse::text, dense::real[] FROM cbf_{name}.vectors WHERE sparse IS NOT NULL ORDER BY 1"
    ).fetchall()
    entries = [[entry.split(":") for entry in text[1:].split("}")[0].split(",") if entry] for _, text, _ in rows]
    places, values = np.array([entry for row in entries for entry in row], float).reshape(-1, 2).T
    shape = (len(rows), int(places.max(initial=1)))
    sparse = csr_array((values, places.astype(int) - 1, np.cumsum([0, *map(len, entries)])), shape)
    width = max(len(dense or []) for *_, dense in rows)
    dense = csr_array(np.array([dense or [0.0] * width for *_, dense in rows]))
    return [key for key, *_ in rows], hstack([sparse, dense], format="csr")


class Oracle:
    """Call `read_rows` after a write, `refreshed` after a refresh and `fitted` after a fit.

    Intervals are written in days, and a rating column comes with the option like_threshold.
    """

    tolerance = TOLERANCE

    def __init__(self, db, name):
        self.db = db
        self.name = name
        self.fitted()

    def fitted(self):
        keys, self.vectors = stored_vectors(self.db, self.name)
        self.rows = {key: row for row, key in enumerate(keys)}
        self.refreshed()

    def refreshed(self):
        self.read_rows()
        counts = Counter(
            (tenant, item)
            for (_, tenant), pairs in self.histories.items()
            for item, events in pairs.items()
            if item in self.items
            and self._verdict(events) > 0
            and any(self._strength(event) > 0 for event in events)
            and any(self._within(event, self.options.get("popular_window")) for event in events)
        )
        most = {tenant: count for (tenant, _), count in reversed(counts.most_common())}
        self.popularity = {item: count / most[tenant] for (tenant, item), count in counts.items()}

    def read_rows(self):
        query = self.db.cursor(row_factory=dict_row).execute
        self.bound = query("SELECT *, now() FROM cbf.recommenders WHERE name = %s", [self.name]).fetchone()
        self.options, self.now = self.bound["options"], self.bound["now"]
        self.items = {row[self.bound["item_key"]]: row for row in query(f"TABLE {self.bound['items']}")}
        self.offered = defaultdict(list)
        for key, row in self.items.items():
            born = row.get(self.options.get("item_time_column"))
            expired = born and "max_age" in self.options and self.now - born > days(self.options["max_age"])
            if passes(row, self.options.get("eligible")) and not expired:
                self.offered[self.tenant(key)].append(key)
        self.histories = defaultdict(lambda: defaultdict(list))
        for event in query(f"TABLE {self.bound['interactions']}"):
            item = event[self.bound["item_column"]]
            self.histories[event[self.bound["user_column"]], self.tenant(item)][item].append(event)

    def tenant(self, item):
        return self.items.get(item, {}).get(self.options.get("tenant_column"))

    def group(self, item):
        return self.items.get(item, {}).get(self.options.get("group_column"))

    def _age(self, event):
        return self.now - event.get(self.bound["time_column"], self.now)

    def _within(self, event, period):
        return period is None or self._age(event) <= days(period)

    def _strength(self, event):
        amount = event.get(self.options.get("weight_column"), 1) or 0
        if "event_weights" in self.options:
            return amount * self.options["event_weights"].get(event[self.options["event_column"]], 0)
        return amount

    def _verdict(self, events):
        if (rating_column := self.bound["rating_column"]) is None:
            return 1
        rated = [(-self._age(e), e[rating_column]) for e in events if e[rating_column] is not None]
        if not rated:
            return int("weight_column" in self.options or "event_weights" in self.options)
        _, rating = max(rated)
        if rating <= self.options.get("dislike_threshold", -np.inf):
            return -self.options.get("dislike_weight", 0.5)
        return int(rating >= self.options["like_threshold"])

    def _weight(self, events):
        forces = [
            self._strength(event)
            * (0.5 ** (self._age(event) / days(self.options["half_life"])) if "half_life" in self.options else 1)
            for event in events
            if self._within(event, self.options.get("history_window"))
        ]
        if not self.options.keys() & {"weight_column", "event_weights", "half_life"}:
            forces = forces[:1]
        force = hypot(*(f for f in forces if f > 0)) - hypot(*(f for f in forces if f < 0))
        return force if force < 0 else force * self._verdict(events)

    def weights(self, user, tenant=None):
        pairs = self.histories.get((user, tenant), {})
        newest_first = sorted(pairs, key=lambda item: (min(map(self._age, pairs[item])), item))
        weighed = [(item, weight) for item in newest_first if (weight := self._weight(pairs[item]))]
        return dict(weighed[: self.options.get("max_history")])

    def seen(self, user, tenant=None):
        rule = self.options.get("seen", {})
        return {
            item
            for item, events in self.histories.get((user, tenant), {}).items()
            for event in events
            if self._within(event, rule.get("for"))
            and ("events" not in rule or event[self.options["event_column"]] in rule["events"])
        }

    def cosines(self, weights):
        """Each item's cosine to the weighted mean; empty when there is nothing to go on."""
        known = {self.rows[item]: weight for item, weight in weights.items() if item in self.rows}
        if not any(weight > 0 for weight in known.values()):
            return {}
        shares = np.array(list(known.values()), float)
        mean = shares @ self.vectors[list(known)] / abs(shares).sum()
        length = np.linalg.norm(mean)
        return dict(zip(self.rows, (self.vectors @ mean / length).tolist(), strict=True)) if length > 1e-4 else {}

    def unhidden(self, hidden, tenant):
        groups = set(map(self.group, hidden)) - {None}
        return [item for item in self.offered[tenant] if item not in hidden and self.group(item) not in groups]

    def scores(self, user, tenant=None):
        cosines = self.cosines(self.weights(user, tenant))
        return {item: cosines[item] for item in self.unhidden(self.seen(user, tenant), tenant) if item in cosines}

    def predict(self, strategy, weights, owner=None):
        """The scores that a strategy gives, and their source. `owner` is the user and tenant, if any."""
        return {} if strategy == "popular" else self.cosines(weights), "content"

    def recommend(self, user_id, include_seen=False, tenant=None, strategy=None, **rules):
        hidden = set() if include_seen else self.seen(user_id, tenant)
        weights = self.weights(user_id, tenant)
        predicted = self.predict(strategy or self.options.get("strategy"), weights, (user_id, tenant))
        return Ranking(self, *predicted, hidden, tenant, **rules)

    def similar_items(self, item_id, include_seen=False, tenant=None, strategy="content", **rules):
        tenant = self.tenant(item_id) if tenant is None else tenant
        known = item_id in self.items and self.tenant(item_id) == tenant
        predicted = self.predict(strategy, {item_id: 1} if known else {})
        return Ranking(self, *predicted, {item_id}, tenant, **rules)

    def recommend_for(self, liked=(), disliked=(), include_seen=False, tenant=None, strategy=None, **rules):
        given = {*liked, *disliked}
        weights = {
            item: (item in liked) - self.options.get("dislike_weight", 0.5) * (item in disliked)
            for item in given
            if item in self.items and self.tenant(item) == tenant
        }
        predicted = self.predict(strategy or self.options.get("strategy"), weights)
        return Ranking(self, *predicted, set() if include_seen else given, tenant, **rules)


class Ranking:
    """Every item that a call admits, best first, before diversity."""

    def __init__(
        self, oracle, predicted, source, hidden, tenant, k=10, filter=None, among=None, exclude=(),
        boost=(), diversity=0, max_per=None, exact=False,
    ):  # fmt: skip
        self.oracle, self.predicted, self.k, self.diversity = oracle, predicted, k, diversity
        self.source, self.tolerance = source, oracle.tolerance
        self.scores = {
            item: predicted.get(item, oracle.popularity.get(item, 0))
            + sum(self._lift(oracle.items[item], rule) for rule in boost)
            for item in oracle.unhidden(hidden | set(exclude), tenant)
            if (among is None or item in among) and (not filter or passes(oracle.items[item], filter))
        }
        self.caps = list((max_per or {}).items())
        if "group_column" in oracle.options:
            self.caps.append((oracle.options["group_column"], 1))
        self.order = self._capped(sorted(self.scores, key=lambda item: self._place(item, self.scores[item])))

    def _lift(self, row, rule):
        if not passes(row, rule.get("where")) or ("fade" in rule and row[rule["fade"]] is None):
            return 0
        halvings = (self.oracle.now - row[rule["fade"]]) / days(rule["half_life"]) if "fade" in rule else 0
        return rule["add"] * 0.5 ** max(0, halvings)

    def _place(self, item, score):
        return item not in self.predicted, -round(score, 6), item

    def _capped(self, items):
        taken, kept = Counter(), []
        for item in items:
            labels = [(name, cap, value_of(self.oracle.items[item], name)) for name, cap in self.caps]
            if all(value is None or taken[name, cap, value] < cap for name, cap, value in labels):
                taken.update(labels)
                kept.append(item)
        return kept

    def _diverse(self, returned):
        """Plain MMR in each block of 100. Of picks within rounding, it takes the returned one."""
        scored = [item for item in self.order if item in self.predicted] or self.order
        picks = []
        for start in range(0, min(len(scored), self.k), 100):
            block = scored[start : start + 100]
            vectors = self.oracle.vectors[[self.oracle.rows.get(item, 0) for item in block]].toarray()
            vectors[[item not in self.oracle.rows for item in block]] = 0
            relevance = np.array([self.scores[item] for item in block], float)
            taken = []
            while len(taken) < len(block) and len(picks) < len(returned):
                closeness = (vectors @ vectors[taken].T).max(axis=1) if taken else None
                gain = (1 - self.diversity) * relevance - self.diversity * closeness if taken else relevance.copy()
                gain[taken] = -np.inf
                best = [block[n] for n in np.flatnonzero(gain >= gain.max() - self.tolerance)]
                picks.append(returned[len(picks)] if returned[len(picks)] in best else best[0])
                taken.append(block.index(picks[-1]))
        return picks + self.order[len(picks) :]

    def check_rules(self, rows):
        """What holds even of an approximate search: a full page of admitted items with true scores."""
        returned = [row.item_id for row in rows]
        assert [row.rank for row in rows] == list(range(1, min(self.k, len(self.order)) + 1))
        assert len(set(returned)) == len(returned)
        assert set(returned) <= self.scores.keys()
        assert self._capped(returned) == returned
        assert [row.score for row in rows] == pytest.approx([self.scores[i] for i in returned], abs=self.tolerance)
        assert [row.source for row in rows] == [self.source if i in self.predicted else "popular" for i in returned]
        if not self.diversity:
            assert rows == sorted(rows, key=lambda row: self._place(row.item_id, row.score))

    def check(self, rows):
        """The rows are the exact ranking. Only scores that rounding can tell apart either way may swap."""
        self.check_rules(rows)
        returned = [row.item_id for row in rows]
        expected = self._diverse(returned) if self.diversity else self.order
        for rank, (got, wanted) in enumerate(zip(returned, expected, strict=False), 1):
            gap = abs(self.scores[got] - self.scores[wanted])
            assert got == wanted or 1e-12 < gap < self.tolerance, f"rank {rank}: {got} for {wanted}, {gap} apart"

    def recall(self, rows):
        self.check_rules(rows)
        lowest = min(self.scores[item] for item in self.order[: self.k])
        return np.mean([row.score >= lowest - self.tolerance for row in rows])
