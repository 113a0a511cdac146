from math import log

import numpy as np
import pytest

from pycbf.histories import Histories
from tests.features.helpers import fit

METHODS = ["gini", "entropy", "chi2", "deviation"]


def histories(items, ratings, catalogue):
    """Each interaction is by a user of its own."""
    count = len(items)
    liked = np.ones(count) if ratings is None else np.array(ratings) >= 4
    return Histories(
        (count, catalogue),
        np.arange(count, dtype=np.int32),
        np.array(items, np.int32),
        liked.astype(np.float32),
        np.ones(count, bool),
        None if ratings is None else np.array(ratings, np.float32),
    )


def word(**options):
    """Of 100 interactions with the word 60 are likes, and of 900 without it 140."""
    table = histories([0] * 100 + [1] * 900, [5] * 60 + [1] * 40 + [5] * 140 + [1] * 760, 2)
    return fit(["apple", "pear"], histories=table, idf="none", **options)[0].features.row(0, named=True)


def test_scores_follow_their_formulas():
    scores = word(select={"method": "chi2", "smoothing": 0, "min_support": 1})
    assert scores["chi2"] == pytest.approx(111.11, abs=0.005)
    assert scores["gini"] == pytest.approx(1 - 0.6**2 - 0.4**2)
    assert scores["entropy"] == pytest.approx(-0.6 * log(0.6) - 0.4 * log(0.4))
    assert scores["deviation"] == pytest.approx((340 / 100 - 1460 / 900) / 1.6)


def test_smoothing_adds_average_interactions():
    assert word()["gini"] == pytest.approx(1 - (64 / 120) ** 2 - (56 / 120) ** 2)


@pytest.mark.parametrize(
    ("method", "impurity"),
    [("gini", 0.48), ("entropy", -(0.6 * log(0.6) + 0.4 * log(0.4)) / log(2)), ("chi2", 0), ("deviation", 0)],
)
def test_soft_weighting_multiplies_by_a_less_impurity(method, impurity):
    assert word(weighting={"method": method, "a": 2, "smoothing": 0})["weight"] == pytest.approx(2 - impurity)


@pytest.mark.parametrize("rated", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_planted_words_beat_noise_and_rare_words(method, rated):
    random = np.random.default_rng(1)
    moods = np.tile([1, -1, 0, 0, 0, 0], 50)
    texts = [
        " ".join(
            [
                ["", "superb", "awful"][mood],
                f"rare{item // 2}",
                *(f"n{n}" for n in random.integers(30, size=5)),
            ]
        )
        for item, mood in enumerate(moods)
    ]
    items = np.repeat(np.arange(300), 8 if rated else np.array([5, 40, 0])[moods])
    ratings = (random.integers(1, 6, len(items)) + 3 * moods[items]).clip(1, 5) if rated else None
    encoder, vectors = fit(texts, histories=histories(items, ratings, 300), select={"method": method, "top": 2})
    assert set(encoder.features.filter("kept")["label"]) == {"superb", "awful"}
    assert np.array_equal(vectors.norms() > 0, moods != 0)


def test_without_interactions_nothing_is_selected_away():
    features = fit(["apple", "pear"], select={"method": "gini", "top": 1})[0].features
    assert features["kept"].all()
    assert features["gini"].is_null().all()
