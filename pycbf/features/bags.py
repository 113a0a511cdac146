"""How often each item has each term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack


@dataclass(frozen=True)
class Bag:
    counts: csr_array  # items by terms, float32, in column order
    terms: pl.Series  # sorted, so that any two bags hold an item's terms in the same order
    labels: pl.DataFrame  # term, label, uses: the ways in which each term was written

    @classmethod
    def of(cls, found: pl.DataFrame, rows: int) -> Self:
        """Count `found`, which has a row, term and label for each occurrence, and perhaps its uses."""
        uses = pl.col("uses").sum() if "uses" in found.columns else pl.len()
        columns, terms = coded(found["term"])
        pairs = (found["row"].cast(pl.Int32).to_numpy(), columns)
        counts = csr_array((np.ones(len(found), np.float32), pairs), shape=(rows, len(terms)))
        return cls(counts, terms, found.group_by("term", "label").agg(uses=uses.cast(pl.Int64)))

    @classmethod
    def stacked(cls, bags: Iterable[Self]) -> Self:
        """One bag of the items of all."""
        bags = list(bags)
        terms = all_terms(bags)
        labels = pl.concat(bag.labels for bag in bags).group_by("term", "label").sum()
        return cls(vstack([bag.over(terms) for bag in bags], format="csr"), terms, labels)

    def mean_length(self) -> float:
        """The terms of an average item, repeats included."""
        return float(self.counts.data.sum(dtype=np.float64)) / max(self.counts.shape[0], 1)

    def over(self, terms: pl.Series) -> csr_array:
        """The counts with a column for each of `terms`, which are sorted and include this bag's."""
        columns = terms.search_sorted(self.terms).cast(pl.Int32).to_numpy()[self.counts.indices]
        shape = (self.counts.shape[0], len(terms))
        return csr_array((self.counts.data, columns, self.counts.indptr), shape=shape)


def all_terms(bags: Sequence[Bag]) -> pl.Series:
    return pl.concat([bag.terms for bag in bags]).unique().sort().alias("term")


def best_labels(bags: Sequence[Bag]) -> pl.Series:
    """The commonest spelling of each of `all_terms`."""
    labels = pl.concat(bag.labels for bag in bags).group_by("term", "label").sum()
    ranked = labels.sort("term", "uses", "label", descending=[False, True, False])
    return ranked.unique("term", keep="first", maintain_order=True)["label"]


def coded(values: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
    """Where each string stands among the sorted distinct ones, and those. Each is hashed only once."""
    hashed = values.cast(pl.Categorical(pl.Categories.random()))
    distinct = hashed.unique()
    order = distinct.cast(pl.String).arg_sort()
    codes = distinct.to_physical().gather(order).to_numpy()
    places = np.zeros(codes.max(initial=0) + 1, np.int32)
    places[codes] = np.arange(len(codes))
    return places[hashed.to_physical().to_numpy()], distinct.cast(pl.String).gather(order)


def exploded(lists: pl.Series, name: str) -> pl.DataFrame:
    """Each element of each list, with the list's row number."""
    return lists.to_frame(name).with_row_index("row").explode(name).drop_nulls()


def per_entry(matrix: csr_array, per_row: NDArray[Any]) -> NDArray[Any]:
    """Each row's value, once for each of the row's stored entries."""
    return np.repeat(per_row, np.diff(matrix.indptr))
