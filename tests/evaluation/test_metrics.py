from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score, ndcg_score, precision_score, recall_score

from pycbf.evaluation.metrics import Estimate, accuracy, coverage, diversity, novelty
from tests.models.worlds import histories_of, random_case, whole


@pytest.mark.parametrize("k", [1, 5, 30])
def test_accuracy_agrees_with_scikit_learn(k):
    random = np.random.default_rng(k)
    scores, relevant = random.random((12, 30)), random.random((12, 30)) < 0.2
    relevant[:, 0] = True
    lists = np.argsort(-scores)[:, :k]
    ours = accuracy(lists, csr_array(relevant))
    for user, (truth, score) in enumerate(zip(relevant, scores, strict=True)):
        listed = np.isin(np.arange(30), lists[user])
        recall = recall_score(truth, listed)
        within = average_precision_score(truth[listed], score[listed]) if recall else 0
        assert {name: values[user] for name, values in ours.items()} == pytest.approx(
            {
                "ndcg": ndcg_score([truth], [score], k=k),
                "recall": recall,
                "precision": precision_score(truth, listed),
                "map": within * recall,
            }
        )


def test_padding_is_never_a_hit():
    relevant = csr_array(np.array([[0, 0, 1], [1, 0, 0]]))
    assert accuracy(np.array([[2, -1], [-1, -1]]), relevant)["precision"].tolist() == [0.5, 0]


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).random(40)
    estimate = Estimate.of_mean(values)
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_diversity_is_one_minus_the_mean_cosine_of_pairs():
    vectors, _ = random_case(0)
    rows = whole(vectors)
    expected = 1 - np.mean([rows[a] @ rows[b] for a, b in combinations([3, 9, 39, 4], 2)])
    lists = np.array([[3, 9, 39, 4, -1], [3, -1, -1, -1, -1]])
    assert diversity(lists, vectors) == pytest.approx([expected, 0], abs=1e-6)


def test_novelty_is_the_surprise_of_a_like_in_bits():
    train = histories_of(np.array([[1, 1, 0], [1, np.nan, 0], [1, np.nan, np.nan]]))
    assert novelty(np.array([[0, -1], [1, 2]]), train) == pytest.approx([0, (1 + 2) / 2])


def test_the_interval_of_coverage_spans_that_of_other_users():
    random = np.random.default_rng(0)
    chances = 1 / np.arange(1, 2001)
    draws = [coverage(random.choice(2000, (100, 10), p=chances / chances.sum()), 2000) for _ in range(200)]
    expected = np.mean(1 - (1 - chances / chances.sum()) ** 1000)
    assert np.mean([draw.value for draw in draws]) == pytest.approx(expected, rel=0.01)
    assert np.mean([draw.low <= expected <= draw.high for draw in draws]) >= 0.95
