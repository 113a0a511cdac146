"""The costly half of a fit: reading each field's values into terms or dense rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pycbf.errors import CbfError
from pycbf.features.bags import Bag
from pycbf.features.columns import Column
from pycbf.features.dense import Matrix, learn_vectors, vector_matrix
from pycbf.features.fields import Category, Embedding, Field, Image, Number, Tags, Text, Vector
from pycbf.features.numbers import learn_bins, number_bag
from pycbf.features.pretrained import EmbeddingCache, embedded, identify
from pycbf.features.tags import tag_bag
from pycbf.features.text import mine_phrases, text_bag
from pycbf.progress import SILENT, Advance, Progress

Columns = Mapping[str, Sequence[Any]]
Learned = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Analysis:
    """The items' content before any weighing."""

    items: int
    learned: Learned  # for each field, what reading another item the same way takes
    bags: dict[str, Bag]
    matrices: dict[str, Matrix]


def analyse(
    fields: Mapping[str, Field],
    columns: Columns,
    *,
    keys: Sequence[Any],
    learned: Learned | None = None,
    cache: EmbeddingCache | None = None,
    progress: Progress = SILENT,
) -> Analysis:
    """Read the items, with the bins, phrases and models of an earlier analysis if `learned` gives them."""
    given = {name: _column(name, columns, keys) for name in fields}
    if learned is None:
        learned = _learn(fields, given)
    bags, matrices = {}, {}
    for name, field in fields.items():
        with progress.step(f"Reading {name}", len(keys)) as advance:
            content = _read(field, given[name], learned[name], cache, advance)
        if isinstance(content, Bag):
            bags[name] = content
        else:
            matrices[name] = content
    return Analysis(len(keys), learned, bags, matrices)


def _column(name: str, columns: Columns, keys: Sequence[Any]) -> Column:
    if name not in columns:
        raise CbfError(f'field "{name}" is not among the columns', f"They are {', '.join(columns)}.")
    if len(columns[name]) != len(keys):
        raise ValueError(f'field "{name}" has {len(columns[name])} values for {len(keys)} items')
    return Column(name, columns[name], keys)


def _learn(fields: Mapping[str, Field], columns: Mapping[str, Column]) -> Learned:
    learned: Learned = {name: {} for name in fields}
    mined: dict[str, list[str]] = {}  # one list for a language, so that its fields' terms match
    for name, field in fields.items():
        match field:
            case Text(phrases=True):
                phrases = mined.setdefault(field.language, [])
                phrases += sorted(set(mine_phrases(field, columns[name].values)) - set(phrases))
                learned[name] = {"mined": phrases}
            case Number():
                learned[name] = learn_bins(field, columns[name])
            case Vector():
                learned[name] = learn_vectors(field, columns[name])
            case Embedding() | Image():
                learned[name] = identify(field)
    return learned


def _read(
    field: Field, column: Column, learned: dict[str, Any], cache: EmbeddingCache | None, advance: Advance
) -> Bag | Matrix:
    content: Bag | Matrix
    match field:
        case Text():
            return text_bag(field, column.values, advance, **learned)
        case Embedding() | Image():
            return embedded(field, column, cache, advance, **learned)
        case Tags():
            content = tag_bag(column.values, field.separator)
        case Category():
            content = tag_bag(column.values, None)
        case Number():
            content = number_bag(column, **learned)
        case _:
            content = vector_matrix(column, **learned)
    advance(len(column.values))
    return content
