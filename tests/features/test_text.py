import sys
from math import log, sqrt

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from pycbf.errors import CbfError
from pycbf.features import languages, markup
from tests.features.helpers import fit, labels, rows, similarities, unit

FRUIT = ["fig fig fig fig kiwi", "kiwi", "plum"]
RARE, COMMON = log(4 / 2) + 1, log(4 / 3) + 1


def bm25(count, k1, b):
    return count * (k1 + 1) / (count + k1 * (1 - b + b * 5 / (7 / 3)))


@pytest.mark.parametrize(
    ("options", "fig", "kiwi"),
    [
        ({}, (1 + log(4)) * RARE, COMMON),
        ({"tf": "raw"}, 4 * RARE, COMMON),
        ({"tf": "relative"}, 0.8 * RARE, 0.2 * COMMON),
        ({"tf": "sqrt", "idf": "plain"}, 2 * log(3), log(1.5)),
        ({"tf": "raw", "idf": "none"}, 4, 1),
        ({"tf": "raw", "power": 0.5}, sqrt(4 * RARE), sqrt(COMMON)),
        ({"bm25": True}, bm25(4, 1.2, 0.75) * RARE, bm25(1, 1.2, 0.75) * COMMON),
        ({"bm25": {"k1": 2, "b": 0.3}}, bm25(4, 2, 0.3) * RARE, bm25(1, 2, 0.3) * COMMON),
    ],
)
def test_weights_follow_their_formulas(options, fig, kiwi):
    assert rows(fit(FRUIT, **options)[1])[0] == pytest.approx(unit([fig, kiwi, 0]), abs=1e-6)


def test_the_sklearn_preset_is_tfidfvectorizer(monkeypatch):
    monkeypatch.setattr(markup, "CHUNK_CHARACTERS", 4000)
    parts = [*"abcAB1_ -.\n\t'éİß²½中文ＰΣनि", " ", " ", "the", "<b>", "&amp;", "C++", "x" * 70]
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(parts, 30)) for _ in range(200)]
    reference = TfidfVectorizer()
    expected = reference.fit_transform(texts).toarray()
    encoder, vectors = fit(texts, preset="sklearn")
    assert encoder.features["term"].to_list() == list(reference.get_feature_names_out())
    np.testing.assert_allclose(rows(vectors), expected, atol=1e-6)


@pytest.mark.parametrize(
    "texts",
    [
        ["我喜欢科幻电影", "科幻电影推荐", "今天天气很好"],
        ["東京の天気予報", "明日の天気予報です", "猫が好き"],
        ["영화를 좋아해요", "영화는 재미있다", "날씨 맑음"],
        ["दिल तो पागल है", "दिल चाहता", "दाल रोटी"],
        ["ฉันชอบภาพยนตร์", "ภาพยนตร์ใหม่", "ดี"],
        ["ＰＣ", "pc", "tv"],
        ["Wi-Fi", "wifi", "Sci-Fi"],
    ],
)
def test_default_text_serves_any_script(texts):
    similar = similarities(texts)
    assert similar[0, 1] > 0.15
    assert similar[0, 2] == similar[1, 2] == 0


def test_symbols_that_belong_to_a_word_stay():
    assert labels(["C++, C# and R; 2.5 mm tri-color"]) == {
        *("c++", "c#", "r", "2.5", "mm", "tri-color", "tri", "color")
    }


def test_markup_and_links_are_not_words():
    page = '<style>p {color: red}</style><!-- note --><p class="x">Caf&eacute; 3 < 4 > 2</p>https://x.org/a'
    assert labels([page]) == {"café", "3", "4", "2"}


def test_a_stem_is_shown_as_its_commonest_word():
    features = fit(["ponies ponies", "pony"])[0].features
    assert features.select("term", "label", "document_frequency").rows() == [("poni", "ponies", 2)]
    assert labels(["ponies pony"], stem=False) == {"ponies", "pony"}


def test_the_language_chooses_stems_and_stop_words():
    assert labels(["die Häuser und das Haus, Haus"], language="german") == {"haus"}


def test_own_stop_words_add_to_the_built_in_ones():
    assert labels(["the Acme drill"], stop_words=["ACME"]) == {"drill"}
    assert labels(["the drill"], stop_words=False) == {"the", "drill"}


def test_a_phrase_replaces_its_words_but_never_spans_punctuation_or_items():
    texts = ["Hot dogs", "state of the art", "hot. dog hot", "dog"]
    assert labels(texts, phrases=["hot dog", "state of the art"]) == {"hot dogs", texts[1], "hot", "dog"}
    assert not similarities(texts, phrases=["hot dog"])[0, 1:].any()


def test_words_that_keep_together_are_mined_as_a_phrase():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(20, size=10)) + " ice cream" * (i % 4 == 0) for i in range(80)]
    encoder, vectors = fit(texts, phrases=True)
    assert [label for label in encoder.features["label"] if " " in label] == ["ice cream"]
    assert (rows(encoder.transform({"f": texts[:1]}, keys=[1])) == rows(vectors)[:1]).all()


def test_ngrams_stop_at_stop_words():
    expected = {"red", "wine", "sauce", "fish", "red wine", "wine sauce", "red wine sauce"}
    assert labels(["red wine sauce for fish"], ngrams=3) == expected


def test_document_frequency_limits_drop_terms():
    assert labels(FRUIT, min_df=2) == {"kiwi"}
    assert labels(FRUIT, max_df=0.5) == {"fig", "plum"}


def test_a_segmenter_gives_dictionary_words():
    pytest.importorskip("rjieba", reason="needs the chinese extra")
    assert labels(["喜欢电影。"], language="chinese", segment=True) == {"喜欢", "电影"}


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "kiwipiepy", None)
    languages.segmenter.cache_clear()
    with pytest.raises(CbfError, match=r'pip install "pg-cbf\[korean\]"'):
        fit(["영화"], language="korean", segment=True)


def test_huge_and_empty_texts_fit():
    distinct = " ".join(f"w{number}" for number in range(20_000))
    vectors = fit(["long story " * 500_000, distinct, "<!--" * 50_000 + "x" * 50_000, None, " "])[1]
    assert np.diff(vectors.sparse.indptr).tolist() == [2, 16_000, 0, 0, 0]
    assert vectors.norms() == pytest.approx([1, 1, 0, 0, 0], abs=1e-5)
