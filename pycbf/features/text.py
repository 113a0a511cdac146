"""From prose to terms: words, stems, character pairs, phrases and n-grams."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pycbf.features.bags import Bag, coded, exploded
from pycbf.features.fields import Text
from pycbf.features.languages import common_words, segmenter, stemmer
from pycbf.features.markup import changed_where, text_chunks, without_markup
from pycbf.progress import Advance, unwatched
from pycbf.workers import mapped

MAX_WORD = 64  # characters; anything longer is a code or a blob
MAX_MINED = 1000
MINING_SAMPLE = 20_000

# Scripts whose words have no spaces between them, or (Korean) carry their particles.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]&&\w]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]"
_START = rf"[{_LETTER}--\p{{M}}]"
_RUN = rf"[\p{{P}}\p{{S}}]?{_UNSPACED}[{_UNSPACED}\p{{P}}\p{{S}}]*"  # its brackets and stops mark word edges
_WORD = rf"(?:[0-9]+[.,][0-9]|{_START})(?:-?{_LETTER})*(?:\+\+|#)?"
_SKLEARN_WORD = r"[\p{L}\p{N}_]{2,}"
_PAUSE = r"[.,;:!?()\[\]|\n。、]"
_IGNORED = r"https?://[!-~]+|[\u00ad\u200c\u200d\u0307]"  # links, joiners, the dot that İ leaves in lower case


def text_bag(field: Text, values: Sequence[Any], advance: Advance = unwatched, mined: Sequence[str] = ()) -> Bag:
    """The terms of each value, with the phrases that a fit has `mined`."""
    bags = []
    for bag in mapped(lambda texts: _Tokenizer(field, mined).count(texts), text_chunks(values)):
        bags.append(bag)
        advance(bag.counts.shape[0])
    return Bag.stacked(bags)


class _Tokenizer:
    """Counts the terms of one text field. It serves one thread."""

    def __init__(self, field: Text, mined: Sequence[str]) -> None:
        self._field = field
        self._plain = field.preset == "sklearn"
        self._stem = stemmer(field.language) if field.stem else None
        self._segment = segmenter(field.language) if field.segment else None
        runs = rf"{_UNSPACED}{{1,{MAX_WORD}}}" if field.segment else _RUN
        self._pattern = _SKLEARN_WORD if self._plain else f"{runs}|{_WORD}"

        own = field.stop_words if isinstance(field.stop_words, tuple) else ()
        dropped = [] if field.stop_words is False else [*common_words(field.language), *own]
        self._stop_words = self._folded(pl.Series(dropped, dtype=pl.String)).to_list()

        listed = field.phrases if isinstance(field.phrases, tuple) else ()
        stems = self._words(pl.Series(listed, dtype=pl.String)).group_by("row").agg("stem")["stem"]
        self._phrases: dict[int, list[str]] = {}
        for words in [*stems.to_list(), *(phrase.split() for phrase in mined)]:
            if len(words) > 1:
                self._phrases.setdefault(len(words), []).append(" ".join(words))

    def count(self, texts: pl.Series) -> Bag:
        return self._count(texts if self._plain else without_markup(texts))

    def _count(self, texts: pl.Series) -> Bag:
        if self._phrases or self._field.ngrams > 1:
            return Bag.of(self._terms_in_order(texts), len(texts))
        # Where order does not matter, the costly steps run once for each distinct piece between spaces.
        split = texts.str.split(" ")
        columns, pieces = coded(exploded(split, "piece")["piece"])
        starts = np.concatenate([[0], split.list.len().cum_sum()]).astype(np.int32)
        occurrences = csr_array((np.ones(len(columns), np.float32), columns, starts), (len(texts), len(pieces)))
        terms = self._single_terms(self._words(pieces))
        uses = pl.Series("uses", np.bincount(columns), pl.Int64).gather(terms["row"])
        bag = Bag.of(terms.with_columns(uses), len(pieces))
        return replace(bag, counts=(occurrences @ bag.counts).sorted_indices())

    def _folded(self, texts: pl.Series) -> pl.Series:
        if self._plain:
            return texts.str.to_lowercase()
        beyond_ascii = texts.str.len_bytes() != texts.str.len_chars()
        texts = changed_where(texts, beyond_ascii, lambda some: some.str.normalize("NFKC"))
        if self._field.language == "turkish":
            texts = texts.str.replace_all("I", "ı", literal=True)
        return texts.str.to_lowercase().str.replace_all(_IGNORED, "")

    def _words(self, texts: pl.Series, pattern: str | None = None) -> pl.DataFrame:
        """Row, word, stem and unspaced, in the order written."""
        words = exploded(self._folded(texts).str.extract_all(pattern or self._pattern), "word")
        unspaced = pl.lit(False) if self._plain else pl.col("word").str.contains(_UNSPACED)
        words = words.with_columns(unspaced=unspaced)
        if self._segment:
            cut = [self._segment(word) if run else [word] for _, word, run in words.iter_rows()]
            words = words.with_columns(word=pl.Series(cut, dtype=pl.List(pl.String)), unspaced=False)
            words = words.explode("word").drop_nulls()
        return self._stemmed(words)

    def _stemmed(self, words: pl.DataFrame) -> pl.DataFrame:
        distinct = words.filter(~pl.col("unspaced"))["word"].unique()
        stems = distinct.str.replace_all("-", "", literal=True)  # e-mail is email
        if self._stem:
            stems = pl.Series(self._stem(stems.to_list()), dtype=pl.String)
        return words.with_columns(stem=pl.col("word").replace(distinct, stems))

    def _counts_alone(self) -> pl.Expr:
        word = pl.col("word")
        fits = pl.lit(True) if self._plain else word.str.len_chars() <= MAX_WORD
        return fits & ~pl.col("unspaced") & ~word.is_in(self._stop_words)

    def _single_terms(self, words: pl.DataFrame) -> pl.DataFrame:
        """Row, term and label of each word, each long part of a hyphenated word, and each character pair."""
        word = pl.col("word")
        parts = words.filter(word.str.contains("-", literal=True)).with_columns(word.str.split("-"))
        parts = self._stemmed(parts.explode("word").filter(word.str.len_chars() > 2))
        spaced = pl.concat([words, parts]).filter(self._counts_alone())
        grams = _character_grams(words.filter("unspaced")).filter(~pl.col("term").is_in(self._stop_words))
        return pl.concat([spaced.select("row", term="stem", label="word"), grams])

    def _terms_in_order(self, texts: pl.Series) -> pl.DataFrame:
        """Single terms, with phrases in place of their words, and n-grams. Neither spans punctuation."""
        words = self._words(texts, None if self._plain else f"{self._pattern}|{_PAUSE}")
        words = words.with_columns(taken=pl.col("word").str.contains(f"^{_PAUSE}$"))
        runs = []
        for length, phrases in self._phrases.items():
            starts = _joined("stem", length).is_in(phrases).fill_null(False)
            runs.append(_runs(words, length, starts))
            inside = pl.any_horizontal(starts.shift(step, fill_value=False) for step in range(length))
            words = words.with_columns(taken=pl.col("taken") | inside)
        words = words.with_columns(free=self._counts_alone() & ~pl.col("taken"))
        for length in range(2, self._field.ngrams + 1):
            free = pl.all_horizontal(pl.col("free").shift(-step) for step in range(length))
            runs.append(_runs(words, length, free))
        return pl.concat([self._single_terms(words.filter(~pl.col("taken"))), *runs])


def mine_phrases(field: Text, values: Sequence[Any]) -> list[str]:
    """Word pairs seen five times or more, with a normalised pointwise mutual information of 0.5 or more."""
    sample = values[:: len(values) // MINING_SAMPLE + 1]
    bag = text_bag(field.model_copy(update={"ngrams": 2, "phrases": False}), sample)
    counts = pl.DataFrame({"term": bag.terms, "count": bag.counts.sum(axis=0, dtype=float)})
    is_pair = pl.col("term").str.contains(" ", literal=True)
    words = counts.filter(~is_pair)
    total = words["count"].sum()
    first, second = (
        pl.col("term").str.split(" ").list.get(side).replace_strict(words["term"], words["count"]) / total
        for side in (0, 1)
    )
    together = pl.col("count") / total
    pairs = counts.filter(is_pair & (pl.col("count") >= 5))
    if pairs.is_empty():
        return []
    pairs = pairs.filter((together / first / second).log() / -together.log() >= 0.5)
    return pairs.sort("count", "term", descending=[True, False])["term"].head(MAX_MINED).to_list()


def default_power(field: Text, bags: Sequence[Bag]) -> float:
    """A rare character pair is often an accident of two neighbouring words, so rarity counts for less."""
    labels = pl.concat(bag.labels for bag in bags)
    grams = labels.filter(pl.col("term").str.contains(_UNSPACED))
    return 0.5 if 2 * grams["uses"].sum() > labels["uses"].sum() and not field.segment else 1


def _joined(column: str, length: int) -> pl.Expr:
    """The run of `length` values that starts at each word; null where it would leave the item."""
    run = pl.concat_str([pl.col(column).shift(-step) for step in range(length)], separator=" ")
    return pl.when(pl.col("row") == pl.col("row").shift(1 - length)).then(run)


def _runs(words: pl.DataFrame, length: int, starts: pl.Expr) -> pl.DataFrame:
    runs = words.select("row", term=_joined("stem", length), label=_joined("word", length), starts=starts)
    return runs.filter("starts").drop("starts").drop_nulls()


def _character_grams(runs: pl.DataFrame) -> pl.DataFrame:
    """Each character and each pair of neighbouring characters, with the marks that they carry."""
    letters = exploded(runs["word"].str.extract_all(r".\p{M}*"), "letter")
    grams = pl.concat(
        [
            letters.select("row", term="letter"),
            letters.select("row", term=_joined("letter", 2).str.replace(" ", "", literal=True)).drop_nulls(),
        ]
    )
    return grams.select(row=runs["row"].gather(grams["row"]), term="term", label="term")
