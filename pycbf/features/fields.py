"""The kinds of field and their options. SQL checks users' JSON against these models' JSON Schema."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic import Field as Option

from pycbf.errors import CbfError

Method = Literal["gini", "entropy", "chi2", "deviation"]
Idf = Literal["smooth", "plain", "none"]
Language = Literal[
    "any", "arabic", "armenian", "basque", "catalan", "chinese", "czech", "danish", "dutch", "english",
    "esperanto", "estonian", "finnish", "french", "german", "greek", "hindi", "hungarian", "indonesian",
    "irish", "italian", "japanese", "korean", "lithuanian", "nepali", "norwegian", "persian", "polish",
    "portuguese", "romanian", "russian", "serbian", "sesotho", "spanish", "swedish", "tamil", "turkish",
    "yiddish",
]  # fmt: skip

SMOOTHING = 20.0


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Scoring(Options):
    method: Method = Option(description="How a feature is scored against the interactions.")
    smoothing: float = Option(
        default=SMOOTHING, ge=0, description="Average interactions added to each feature's own, so few prove little."
    )


class Selection(Scoring):
    top: int = Option(default=500, ge=1, description="How many features to keep.")
    min_support: int = Option(default=3, ge=1, description="The fewest items that a feature is judged on.")


class Weighting(Scoring):
    a: float = Option(default=1.5, gt=0, description="Weights are multiplied by a - impurity; larger is gentler.")


class Bm25(Options):
    k1: float = Option(default=1.2, gt=0, description="How slowly repeats of a word stop counting.")
    b: float = Option(default=0.75, ge=0, le=1, description="How much a long text is marked down.")


class Field(Options):
    """What every kind has."""

    kind: str
    weight: float = Option(default=1, ge=0, le=1000, description="How much the field counts; 0 leaves it out.")


class Terms(Field):
    """A field whose features are terms that an item has or lacks."""

    idf: Idf = Option(default="smooth", description="How much more a rare feature counts.")
    min_df: int = Option(default=1, ge=1, description="Drop features that fewer items have.")
    max_df: float = Option(default=1, gt=0, le=1, description="Drop features that a larger share of the items have.")
    select: Selection | None = Option(default=None, description="Keep the features that best predict interactions.")
    weighting: Weighting | None = Option(default=None, description="Weigh features by how well they predict them.")


class Text(Terms):
    """Prose or HTML."""

    kind: Literal["text"] = Option(default="text", description="The kind of field.")
    preset: Literal["sklearn"] | None = Option(default=None, description="Start from TfidfVectorizer()'s settings.")
    language: Language = Option(default="any", description="Chooses the stemmer, stop words and segmenter.")
    stop_words: bool | tuple[str, ...] = Option(
        default=True, description="Whether to drop the language's commonest words, or more words to drop with them."
    )
    stem: bool = Option(default=True, description="Count the forms of a word as one.")
    segment: bool = Option(default=False, description="Cut Japanese, Chinese or Korean into dictionary words.")
    phrases: bool | tuple[str, ...] = Option(
        default=False, description="Phrases that count as one word, or true to mine them from the items."
    )
    ngrams: int = Option(default=1, ge=1, le=4, description="Also count runs of up to this many words.")
    tf: Literal["raw", "relative", "sqrt", "log"] = Option(default="log", description="How repeats of a word count.")
    bm25: bool | Bm25 = Option(default=False, description="Count repeats as BM25 does, in place of tf.")
    power: float | None = Option(
        default=None, gt=0, le=4, description="Exponent of tf x idf: 1, or 0.5 where most terms are character pairs."
    )


class Tags(Terms):
    """An array, a JSON array or delimited text; each tag is one feature."""

    kind: Literal["tags"] = Option(default="tags", description="The kind of field.")
    separator: str = Option(default="|", min_length=1, description="What stands between the tags in text.")


class Category(Terms):
    """One value, which is one feature."""

    kind: Literal["category"] = Option(default="category", description="The kind of field.")


class Number(Field):
    """A number, date, time stamp or interval, spread over overlapping bins."""

    kind: Literal["number"] = Option(default="number", description="The kind of field.")
    bins: int = Option(default=12, ge=2, le=1000, description="More bins make fewer values count as near.")
    scale: Literal["auto", "linear", "log", "quantile"] = Option(
        default="auto", description="How bins are spaced; auto is log or quantile for skewed numbers."
    )


class Vector(Field):
    """An existing pgvector or real[] column."""

    kind: Literal["vector"] = Option(default="vector", description="The kind of field.")
    standardize: bool = Option(
        default=False, description="Give each dimension mean 0 and deviation 1, for measures in different units."
    )


class Embedding(Field):
    """Text, encoded by a pretrained model."""

    kind: Literal["embedding"] = Option(default="embedding", description="The kind of field.")
    model: str = Option(
        default="Xenova/all-MiniLM-L6-v2",
        description="A Hugging Face name, a model folder, a word-vector file, or api:NAME for an endpoint.",
    )
    prefix: str = Option(default="", description="Put before each text, for models that ask for it.")


class Image(Field):
    """A path or the bytes of a picture, encoded by a pretrained model."""

    kind: Literal["image"] = Option(default="image", description="The kind of field.")
    model: str = Option(default="facebook/dinov2-small", description="A Hugging Face name or a model folder.")


KINDS: dict[str, type[Field]] = {
    "text": Text,
    "tags": Tags,
    "category": Category,
    "number": Number,
    "vector": Vector,
    "embedding": Embedding,
    "image": Image,
}

_SKLEARN = {
    "stop_words": False,
    "stem": False,
    "tf": "raw",
    "idf": "smooth",
    "min_df": 1,
    "max_df": 1,
    "power": 1,
}


def parse_fields(spec: Mapping[str, str | Mapping[str, Any] | Field]) -> dict[str, Field]:
    """Check the fields as a user gives them: each a kind, or an object with a kind and options."""
    if not spec:
        raise CbfError("no fields are given", 'Name at least one, such as {"title": "text"}.')
    return {name: _parse_field(name, given) for name, given in spec.items()}


def _parse_field(name: str, given: str | Mapping[str, Any] | Field) -> Field:
    if isinstance(given, Field):
        given = given.model_dump(exclude_unset=True) | {"kind": given.kind}
    options = dict(given) if isinstance(given, Mapping) else {"kind": given}
    kind = KINDS.get(str(options.get("kind")))
    if kind is None:
        raise CbfError(
            f'field "{name}" has the unknown kind {options.get("kind")!r}',
            f"The kinds are {', '.join(KINDS)}.",
        )
    if kind is Text and options.get("preset") == "sklearn":
        options = _SKLEARN | options
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise CbfError(
            f'field "{name}" has a bad option "{fault["loc"][0]}": {fault["msg"]}, got {fault["input"]!r}',
            f"The options of a {options['kind']} field are {', '.join(kind.model_fields)}.",
        ) from None
