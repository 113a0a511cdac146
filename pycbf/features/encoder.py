"""From the fields of items to unit vectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from pycbf.errors import CbfError
from pycbf.features.analysis import Analysis, Columns, analyse
from pycbf.features.columns import ItemError
from pycbf.features.fields import Field, Terms
from pycbf.features.pretrained import EmbeddingCache
from pycbf.features.selection import Outcomes
from pycbf.features.vocabulary import SCHEMA, candidates, numbered, power_of, shared_bags, term_frequencies
from pycbf.histories import Histories
from pycbf.progress import SILENT, Progress
from pycbf.vectors import MAX_NONZEROS, Vectors, dense_only
from pycbf.workers import mapped

__all__ = ["Analysis", "EmbeddingCache", "Encoder", "ItemError", "analyse"]

_BLOCK_ITEMS = 20_000
_PRETRAINED_SHARE = 1 / 3  # of an embedding or image beside sparse fields, whose cosines are much smaller

Lookup = tuple[NDArray[np.int32], NDArray[np.float32]]  # the feature and weight of each of a bag's terms


@dataclass(frozen=True, eq=False)
class Encoder:
    """A fitted vocabulary. `fields`, `state` and `features` are all that it is."""

    fields: Mapping[str, Field]
    state: dict[str, Any]
    features: pl.DataFrame

    @classmethod
    def fit(
        cls,
        fields: Mapping[str, Field],
        columns: Columns,
        *,
        keys: Sequence[Any],
        histories: Iterable[Histories] = (),
        cache: EmbeddingCache | None = None,
        progress: Progress = SILENT,
    ) -> tuple[Self, Vectors]:
        """`histories` are blocks of users, and are read more than once."""
        analysis = analyse(_in_use(fields), columns, keys=keys, cache=cache, progress=progress)
        return cls.weigh(fields, analysis, histories=histories, progress=progress)

    @classmethod
    def weigh(
        cls,
        fields: Mapping[str, Field],
        analysis: Analysis,
        *,
        histories: Iterable[Histories] = (),
        progress: Progress = SILENT,
    ) -> tuple[Self, Vectors]:
        """The cheap half of a fit. Weights, tf, idf, limits and selection may differ from the analysis's."""
        fields = _in_use(fields)
        state: dict[str, Any] = {
            "learned": {name: analysis.learned[name] for name in fields},
            "widths": {name: rows.shape[1] for name, rows in analysis.matrices.items() if name in fields},
            "lengths": {name: bag.mean_length() for name, bag in analysis.bags.items() if name in fields},
            "powers": {},
        }
        outcomes = _outcomes(fields, histories, analysis.items, progress)
        tables = {}
        for group in shared_bags({name: field for name, field in fields.items() if name in analysis.bags}):
            field, bags = fields[group[0]], [analysis.bags[name] for name in group]
            power = power_of(field, bags)
            state["powers"] |= dict.fromkeys(group, power)
            tables["+".join(group)] = candidates(field, bags, power, outcomes)
        encoder = cls(fields, state, numbered(tables))
        encoder._check(progress)
        state |= encoder._dense_scales(analysis)
        state["expected_unknown"] = encoder._expected_unknown(analysis)
        return encoder, encoder.encode(analysis)

    @classmethod
    def restore(cls, fields: Mapping[str, Field], state: dict[str, Any], features: pl.DataFrame) -> Self:
        """`features` needs feature, field, term and weight, in any row order."""
        types = {name: SCHEMA[name] for name in features.columns if name in SCHEMA}
        return cls(_in_use(fields), state, features.cast(pl.Schema(types)))

    def transform(self, columns: Columns, *, keys: Sequence[Any], cache: EmbeddingCache | None = None) -> Vectors:
        return self.encode(self.analyse(columns, keys=keys, cache=cache))

    def analyse(self, columns: Columns, *, keys: Sequence[Any], cache: EmbeddingCache | None = None) -> Analysis:
        """Read items as the fit did, for `encode` and `unknown_terms`."""
        return analyse(self.fields, columns, keys=keys, learned=self.state["learned"], cache=cache)

    def encode(self, analysis: Analysis) -> Vectors:
        lookups = {name: self._lookup(name, analysis, self.fields[name].weight) for name in self._vocabularies}
        dense = np.zeros((analysis.items, sum(self.state["widths"].values())), np.float32)

        def fill(start: int) -> csr_array:
            rows = slice(start, start + _BLOCK_ITEMS)
            sparse = self._sparse(analysis, lookups, rows)
            self._fill_dense(dense[rows], analysis, rows)
            # In step with the item's own words, or thinly described items would be all dense, and near to everything.
            lengths = np.sqrt(sparse.power(2).sum(axis=1))
            dense[rows] *= np.where(lengths > 0, lengths * self.state["dense_share"], 1)[:, None]
            block = Vectors(sparse, dense[rows]).storable().unit()
            dense[rows] = block.dense
            return block.sparse

        blocks = list(mapped(fill, range(0, analysis.items or 1, _BLOCK_ITEMS), local=True))
        return Vectors(vstack(blocks, format="csr"), dense)

    def unknown_terms(self, analysis: Analysis) -> tuple[int, int]:
        """How many of the items' words and tags are not in `features`, and how many there are in all."""
        return self._unknown_terms(analysis, self._vocabularies)

    @cached_property
    def dense_spans(self) -> dict[str, tuple[int, int]]:
        """The columns of the dense part that each field fills."""
        spans, start = {}, 0
        for name, width in sorted(self.state["widths"].items()):
            spans[name] = (start, start + width)
            start += width
        return spans

    @cached_property
    def _groups(self) -> list[list[str]]:
        return shared_bags({name: field for name, field in self.fields.items() if name not in self.dense_spans})

    @cached_property
    def _vocabularies(self) -> dict[str, pl.DataFrame]:
        """The rows of `features` for each sparse field."""
        rows = [self.features.filter(pl.col("field") == "+".join(group)) for group in self._groups]
        return {name: some for group, some in zip(self._groups, rows, strict=True) for name in group}

    @cached_property
    def _width(self) -> int:
        return self.features["feature"].count()

    def _lookup(self, name: str, analysis: Analysis, weight: float) -> Lookup:
        terms = analysis.bags[name].terms.to_frame("term")
        known = self._vocabularies[name].select("term", "feature", "weight")
        found = terms.join(known, on="term", how="left", maintain_order="left")
        return found["feature"].fill_null(0).to_numpy(), found["weight"].fill_null(0).to_numpy() * weight

    def _sparse(self, analysis: Analysis, lookups: Mapping[str, Lookup], rows: slice) -> csr_array:
        shape = (len(range(analysis.items)[rows]), self._width)
        whole = csr_array(shape, dtype=np.float32)
        for name, (features, weights) in sorted(lookups.items()):  # a fixed order gives the same rounding
            counts = analysis.bags[name].counts[rows]
            values = weights[counts.indices] * term_frequencies(
                self.fields[name], counts, self.state["lengths"][name], self.state["powers"][name]
            )
            part = csr_array((values, features[counts.indices], counts.indptr.copy()), shape=shape)
            part.eliminate_zeros()
            whole += part
        return whole

    def _fill_dense(self, dense: NDArray[np.float32], analysis: Analysis, rows: slice) -> None:
        for name, (start, stop) in self.dense_spans.items():
            matrix = analysis.matrices[name][rows]
            if not (matrix.shape[1] and stop > start):
                continue
            if matrix.shape[1] != stop - start:
                raise CbfError(f'field "{name}" now has {matrix.shape[1]} dimensions, not {stop - start}', "Fit again.")
            part, weight = _unit(matrix), self.fields[name].weight
            if name in self.state["centres"]:
                part = _unit(part - np.outer(part.any(axis=1), self.state["centres"][name]))
                weight *= _PRETRAINED_SHARE
            dense[:, start:stop] = part * weight

    def _dense_scales(self, analysis: Analysis) -> dict[str, Any]:
        """How dense fields stand beside sparse ones.

        A model's vectors all lean one way, which would outweigh any shared word, so there they are centred.
        """
        if not (self.state["widths"] and self._width):
            return {"dense_share": 1, "centres": {}}
        rows = slice(None, None, analysis.items // _BLOCK_ITEMS + 1)

        def mean_length(weighted: bool) -> float:
            weights = {name: self.fields[name].weight if weighted else 1 for name in self._vocabularies}
            lookups = {name: self._lookup(name, analysis, weight) for name, weight in weights.items()}
            return float(np.sqrt(self._sparse(analysis, lookups, rows).power(2).sum(axis=1)).mean()) or 1

        centres = {}
        for name, width in self.state["widths"].items():
            if width and self.fields[name].kind != "vector":
                sample = _unit(analysis.matrices[name][rows])
                # Shrunk towards 0, so that a handful of items do not become each other's opposites.
                centres[name] = (sample.sum(axis=0) / (sample.any(axis=1).sum() + 10)).tolist()
        return {"dense_share": mean_length(False) / mean_length(True), "centres": centres}

    def _expected_unknown(self, analysis: Analysis) -> float:
        """The share of an item's terms that would be unknown had the fit left that item out."""
        without_one = {
            name: rows.filter(pl.col("document_frequency") > getattr(self.fields[name], "min_df", 1))
            for name, rows in self._vocabularies.items()
        }
        unknown, total = self._unknown_terms(analysis, without_one)
        return unknown / max(total, 1)

    def _unknown_terms(self, analysis: Analysis, known: Mapping[str, pl.DataFrame]) -> tuple[int, int]:
        unknown = total = 0
        for name, rows in known.items():
            if isinstance(self.fields[name], Terms):
                labels = analysis.bags[name].labels
                unknown += int(labels.join(rows.select("term"), on="term", how="anti")["uses"].sum())
                total += int(labels["uses"].sum())
        return unknown, total

    def _check(self, progress: Progress) -> None:
        widths = self.state["widths"]
        if sum(widths.values()) > MAX_NONZEROS:
            raise CbfError(
                f"the dense fields have {sum(widths.values()):,} dimensions; the limit is {MAX_NONZEROS:,}",
                f"Leave out or shorten one of {', '.join(widths)}.",
            )
        sizes = widths | {
            name: rows["feature"].count() * self.state["lengths"][name]  # a shared bag hides an empty field
            for name, rows in self._vocabularies.items()
        }
        empty = [f'field "{name}"' for name in self.fields if not sizes[name]]
        hint = "Check that it has values, and that its options do not drop them all."
        if len(empty) == len(self.fields):
            raise CbfError(f"no item has a feature in {' or '.join(empty)}", hint)
        for field in empty:
            progress.note(f"No item has a feature in {field}. {hint}")


def _unit(rows: NDArray[Any]) -> NDArray[np.float32]:
    return dense_only(rows.astype(np.float32, copy=False)).unit().dense


def _in_use(fields: Mapping[str, Field]) -> dict[str, Field]:
    in_use = {name: field for name, field in fields.items() if field.weight}
    if not in_use:
        raise CbfError("every field has weight 0", "Give at least one field a weight above 0.")
    return in_use


def _outcomes(
    fields: Mapping[str, Field], histories: Iterable[Histories], items: int, progress: Progress
) -> Outcomes | None:
    if any(histories):
        return Outcomes.of_items(histories, items)
    for name, field in fields.items():
        if isinstance(field, Terms) and (field.select or field.weighting):
            progress.note(f'There are no interactions to select by, so field "{name}" keeps all features.')
    return None
