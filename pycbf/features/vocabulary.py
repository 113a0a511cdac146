"""Which terms become features, and how much each weighs."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pycbf.features.bags import Bag, all_terms, best_labels, per_entry
from pycbf.features.fields import SMOOTHING, Bm25, Field, Idf, Method, Terms, Text
from pycbf.features.selection import Outcomes
from pycbf.features.text import default_power

# A tag was chosen to describe its item, where a word may be there by chance; a number is spread over bins.
KIND_WEIGHTS = {"text": 1, "tags": 2, "category": 2, "number": 3}

SCHEMA = pl.Schema(
    {
        "feature": pl.Int32(),
        "field": pl.String(),
        "term": pl.String(),
        "label": pl.String(),
        "document_frequency": pl.Int32(),
        "idf": pl.Float64(),
        "weight": pl.Float32(),
        **dict.fromkeys(get_args(Method), pl.Float64()),
        "kept": pl.Boolean(),
    }
)


def shared_bags(fields: Mapping[str, Field]) -> list[list[str]]:
    """Text fields that differ at most in weight share their features; any other field has its own."""
    groups: dict[Any, list[str]] = {}
    for name, field in sorted(fields.items()):
        key = field.model_copy(update={"weight": 1}) if isinstance(field, Text) else name
        groups.setdefault(key, []).append(name)
    return list(groups.values())


def candidates(field: Field, bags: Sequence[Bag], power: float, outcomes: Outcomes | None) -> pl.DataFrame:
    """A row for each term that enough items have, in term order: all of SCHEMA but feature and field."""
    options = field if isinstance(field, Terms) else Terms(kind=field.kind)
    terms = all_terms(bags)
    has = reduce(add, (bag.over(terms).astype(bool) for bag in bags))
    items = has.shape[0]
    frequency = np.zeros(len(terms), np.int32)
    np.add.at(frequency, has.indices, np.int32(1))  # unlike sum and bincount, it copies nothing
    frequent = frequency >= options.min_df
    kept = frequent & (frequency <= options.max_df * items)
    idf = _idf(options.idf, frequency, items)
    weight = KIND_WEIGHTS[field.kind] * idf**power

    scores: dict[str, Any] = dict.fromkeys(get_args(Method))
    if outcomes:
        evidence = outcomes.of_features(has)
        scoring = options.select or options.weighting
        scores = {name: evidence.scores(name, scoring.smoothing if scoring else SMOOTHING) for name in get_args(Method)}
        if options.select:
            kept = evidence.chosen(options.select, kept)
        if options.weighting:
            weight *= evidence.factors(options.weighting)
    kept &= weight > 0
    table = {"term": terms, "label": best_labels(bags), "document_frequency": frequency, "idf": idf}
    return pl.DataFrame(table | {"weight": weight * kept, **scores, "kept": kept}).filter(pl.Series(frequent))


def numbered(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """One table of the `candidates` of each field, in which the kept ones are the sparse columns."""
    named = [table.with_columns(feature=None, field=pl.lit(field)) for field, table in tables.items()]
    features = pl.concat([SCHEMA.to_frame(), *(table.select(*SCHEMA).cast(SCHEMA) for table in named)])
    kept = pl.col("kept")
    return features.with_columns(feature=pl.when(kept).then(kept.cum_sum().cast(pl.Int32) - 1))


def term_frequencies(field: Field, counts: csr_array, mean_length: float, power: float) -> NDArray[np.float32]:
    """What each stored count is worth."""
    found: NDArray[np.float32] = counts.data
    if not isinstance(field, Text):
        return found
    if field.bm25:
        bm25 = field.bm25 if isinstance(field.bm25, Bm25) else Bm25()
        length = per_entry(counts, counts.sum(axis=1)) / (mean_length or 1)
        found = found * (bm25.k1 + 1) / (found + bm25.k1 * (1 - bm25.b + bm25.b * length))
    elif field.tf == "relative":
        found = found * (mean_length or 1) / per_entry(counts, counts.sum(axis=1))
    elif field.tf == "sqrt":
        found = np.sqrt(found)
    elif field.tf == "log":
        found = 1 + np.log(found)
    return found if power == 1 else found**power


def power_of(field: Field, bags: Sequence[Bag]) -> float:
    return (field.power or default_power(field, bags)) if isinstance(field, Text) else 1


def _idf(form: Idf, frequency: NDArray[np.int32], items: int) -> NDArray[np.float64]:
    if form == "smooth":
        return np.log((1 + items) / (1 + frequency)) + 1
    return np.log(items / np.maximum(frequency, 1)) if form == "plain" else np.ones(len(frequency))
