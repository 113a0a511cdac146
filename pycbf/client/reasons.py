"""Puts results into words: what an item is called, and why it was chosen."""

import re
from collections import Counter
from collections.abc import Sequence

from pycbf.client.arguments import Id, Ids
from pycbf.client.recommender import Recommender
from pycbf.client.rows import Row

TITLE_NAMES = ("title|タイトル|标题", "name|headline|商品名|名前|名称", ".*(title|name)")
FEATURES_SHOWN = 3
FEATURES_COMPARED = 200


def title_column(recommender: Recommender) -> str | None:
    """The column that names an item: one that is called so, else the first text."""
    columns, key = recommender.items_table().columns, recommender.definition.item_key
    texts = [column.name for column in columns if column.kind == "text" and column.name != key]
    named = (name for pattern in TITLE_NAMES for name in texts if re.fullmatch(pattern, name, re.IGNORECASE))
    return next(named, texts[0] if texts else None)


def titles(recommender: Recommender, ids: Ids, column: str | None) -> dict[str, str]:
    """The titles of those items that have one, by the text of each id."""
    items = recommender.items(ids, [column]) if column else {}
    return {item: str(row[column]) for item, row in items.items() if column and row[column]}


def user_reasons(
    recommender: Recommender, user_id: Id, rows: Sequence[Row], column: str | None, strategy: str | None = None
) -> list[str]:
    """For each row, the liked item and the features that add most to its score under `strategy`."""
    reasons = []
    for row in rows:
        parts = [] if row["source"] == "popular" else recommender.explain(user_id, row["item_id"], strategy=strategy)
        parts = sorted((part for part in parts if part["contribution"] > 0), key=lambda p: -p["contribution"])
        liked = [part["reason"] for part in parts if part["kind"] == "item"][:1]
        names = titles(recommender, liked, column)
        features = [part["reason"] for part in parts if part["kind"] == "feature"]
        phrases = [*(f"liked {names.get(item, item)}" for item in liked), _in_words(recommender, features)]
        reasons.append(": ".join(filter(None, phrases)) or row["source"])
    return reasons


def shared_features(recommender: Recommender, liked: Ids, features: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """For each row, the heaviest features that it shares with the given items and features."""
    asked = {feature.casefold() for feature in features}  # with or without the field's name
    wanted = Counter[str]()
    for item in liked:
        wanted.update(_weights(recommender, item))
    reasons = []
    for row in rows:
        weights = {} if row["source"] == "popular" else _weights(recommender, row["item_id"])
        wanted.update(name for name in weights.keys() - wanted.keys() if asked & _spellings(name))
        shared = sorted(weights.keys() & wanted.keys(), key=lambda name: (-weights[name] * wanted[name], name))
        reasons.append(_in_words(recommender, shared) or row["source"])
    return reasons


def _in_words(recommender: Recommender, features: Sequence[str]) -> str:
    """The first few features. A word or a tag speaks for itself, where a number needs its field's name."""
    words = []
    for feature in features:
        field, _, value = feature.partition("=")
        spec = recommender.definition.fields.get(field)
        kind = spec["kind"] if isinstance(spec, dict) else spec
        words.append(value if kind in ("text", "tags") and value else feature)
    return ", ".join(list(dict.fromkeys(words))[:FEATURES_SHOWN])


def _spellings(feature: str) -> set[str]:
    return {feature.casefold(), feature.partition("=")[2].casefold()}


def _weights(recommender: Recommender, item: Id) -> dict[str, float]:
    return {row["feature"]: row["weight"] for row in recommender.item_features(item, FEATURES_COMPARED)}
