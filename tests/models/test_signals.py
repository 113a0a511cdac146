import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model import Ridge as ReferenceRidge

from pycbf.models import collaborative, ridge
from pycbf.models.algebra import products
from pycbf.models.collaborative import Collaboration
from pycbf.models.logistic import examples, logistic_coefficients
from pycbf.models.options import StrategyOptions
from pycbf.models.signals import train
from pycbf.vectors import Vectors
from tests.models.worlds import histories_of, random_case, whole

SEEDS = range(3)


def likes_of(histories):
    return histories.matrix(histories.weights > 0).toarray().astype(float)


@pytest.mark.parametrize("seed", SEEDS)
def test_ridge_profiles_equal_one_scikit_learn_model_for_each_user(seed):
    vectors, histories = random_case(seed)
    known = likes_of(histories).any(axis=0)
    histories = histories.where(known[histories.items])
    signals = train(vectors, histories, StrategyOptions(spread=0, regularization=2))
    targets = histories.matrix(histories.weights).toarray()[:, known]
    expected = ReferenceRidge(alpha=2, fit_intercept=False).fit(whole(vectors)[known], targets.T).coef_
    np.testing.assert_allclose(whole(signals.coefficients), expected, atol=1e-5)


def test_features_past_the_head_are_exact_where_they_never_meet(monkeypatch):
    monkeypatch.setattr(ridge, "_HEAD_FEATURES", 2)
    rows = np.eye(6, dtype=np.float32)[[0, 0, 0, 1, 2, 2, 3, 4, 4, 4, 4, 5]]
    vectors = Vectors(csr_array(rows), np.zeros((12, 0), np.float32))
    targets = np.random.default_rng(0).normal(size=(3, 12))
    solved = ridge.Ridge.fit(vectors, 1.5).solve(vectors.summed(csr_array(targets)))
    expected = ReferenceRidge(alpha=1.5, fit_intercept=False).fit(rows, targets.T).coef_
    np.testing.assert_allclose(whole(solved), expected, atol=1e-5)


def test_a_profile_keeps_only_its_heaviest_coefficients(monkeypatch):
    vectors, histories = random_case(0)
    full = train(vectors, histories, StrategyOptions()).coefficients.sparse.toarray()
    monkeypatch.setattr(ridge, "MAX_COEFFICIENTS", 5)
    cut = train(vectors, histories, StrategyOptions()).coefficients.sparse
    assert cut.has_canonical_format
    np.testing.assert_array_equal(cut.toarray(), full * (abs(full) >= np.sort(abs(full))[:, [-5]]))


@pytest.mark.parametrize("seed", SEEDS)
def test_logistic_profiles_equal_one_scikit_learn_model_for_each_user(seed):
    vectors, histories = random_case(seed, users=6)
    drawn = examples(histories.matrix(histories.weights), len(vectors), np.random.default_rng(0))
    solved = whole(logistic_coefficients(drawn, vectors, 0.5))
    assert not solved[0].any()
    for row, ours in zip(drawn.toarray()[1:], solved[1:], strict=True):
        model = LogisticRegression(C=2, fit_intercept=False, tol=1e-8)
        model.fit(whole(vectors), row > 0, sample_weight=abs(row))
        np.testing.assert_allclose(ours, model.coef_[0], atol=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_regression_links_equal_a_ridge_from_all_other_items(seed):
    _, histories = random_case(seed)
    likes = likes_of(histories)
    used = likes + 0.5 * histories.matrix(histories.weights == 0).toarray()
    options = StrategyOptions(seen_weight=0.5, link_regularization=2)
    links = Collaboration.learn(histories, options).links["regression"].toarray()
    squares = (used**2).sum(axis=0)
    penalties = 2 * squares[squares > 0].mean() + 0.3 * squares
    for item, row in enumerate(links):
        others = used * (np.arange(len(links)) != item)
        expected = np.linalg.solve(others.T @ others + np.diag(penalties), others.T @ likes[:, item])
        np.testing.assert_allclose(row, expected, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_walk_and_sequence_links_equal_sums_over_users(seed, monkeypatch):
    monkeypatch.setattr(collaborative, "_SEQUENCE_REACH", 2)
    _, histories = random_case(seed)
    links = Collaboration.learn(histories, StrategyOptions()).links
    likes = histories.where(histories.weights > 0)
    counts = likes_of(histories).sum(axis=0)
    walk, sequence = np.zeros((2, len(counts), len(counts)))
    for user in set(likes.users):
        items = likes.items[likes.users == user][np.argsort(likes.times[likes.users == user])]
        for first, second in np.argwhere(~np.eye(len(items), dtype=bool)):
            i, j = items[first], items[second]
            damping = counts[i] ** -0.3 * counts[j] ** -0.6
            walk[i, j] += damping * len(items) ** -0.7
            sequence[i, j] += damping * 0.1 * (abs(first - second) <= 2)
    np.testing.assert_allclose(links["walk"].toarray(), walk, atol=1e-5)
    np.testing.assert_allclose(links["sequence"].toarray(), sequence, atol=1e-5)


def test_no_candidate_has_more_links_than_the_limit_or_one_to_itself():
    vectors, histories = random_case(0, users=60, items=500)
    links = train(vectors, histories, StrategyOptions(factors=4)).links
    assert np.diff(links.indptr).max() == collaborative.MAX_LINKS
    assert not links.diagonal().any()


def test_items_past_the_head_are_still_linked(monkeypatch):
    monkeypatch.setattr(collaborative, "_HEAD_ITEMS", 5)
    vectors, histories = random_case(0)
    likes = likes_of(histories)
    together = (likes.T @ likes > 0) & ~np.eye(len(vectors), dtype=bool)
    assert train(vectors, histories, StrategyOptions()).links.toarray()[together].all()


def test_an_item_added_later_gets_what_an_unmet_item_gets_in_training():
    vectors, histories = random_case(1)
    signals = train(vectors, histories, StrategyOptions())
    known = signals.warmth > 0
    targets = np.column_stack([signals.factors, signals.prior])[known]
    present = vectors.sparse.toarray() != 0
    present &= present[known].sum(axis=0) > 1
    scale = np.sqrt((vectors.sparse.toarray()[known] ** 2).sum() / present[known].sum())
    inputs = np.hstack([vectors.sparse.toarray() * present, present * scale, vectors.dense])
    model = ReferenceRidge(alpha=2, fit_intercept=False).fit(inputs[known], targets - targets.mean(0))
    expected = model.predict(inputs[-4:-1]) + targets.mean(0)
    history_factors, factors, prior = signals.content_map.apply(vectors[-4:-1])
    for ours in (history_factors, factors, signals.history_factors[-4:-1], signals.factors[-4:-1]):
        np.testing.assert_allclose(ours, expected[:, :-1], atol=1e-5)
    np.testing.assert_allclose([prior, signals.prior[-4:-1]], [expected[:, -1]] * 2, atol=1e-5)


@pytest.mark.parametrize("learner", ["ridge", "logistic"])
@pytest.mark.parametrize(("features", "dimensions"), [(30, 0), (0, 3)])
@pytest.mark.parametrize("weights", [np.full((0, 5), np.nan), np.zeros((2, 5)), -np.ones((2, 5)), np.ones((1, 5))])
def test_training_on_next_to_nothing_gives_finite_float32_signals(learner, features, dimensions, weights):
    vectors, _ = random_case(0, items=5, features=features, dimensions=dimensions)
    signals = train(vectors, histories_of(weights), StrategyOptions(learner=learner))
    assert len(signals.coefficients) == len(weights)
    assert signals.rate > 0
    arrays = [value for value in vars(signals).values() if isinstance(value, np.ndarray)]
    for values in [*arrays, signals.links.data, signals.coefficients.sparse.data, signals.coefficients.dense]:
        assert values.dtype == np.float32
        assert np.isfinite(values).all()


@pytest.mark.parametrize("density", [0.005, 0.5])
def test_products_equal_a_dense_product_however_sparse_the_queries(density):
    random = np.random.default_rng(0)
    items, _ = random_case(0)
    sparse = random.normal(size=(150, 30)) * (random.random((150, 30)) < density)
    queries = Vectors(csr_array(sparse.astype(np.float32)), random.random((150, 3), np.float32))
    np.testing.assert_allclose(products(queries, items), whole(queries) @ whole(items).T, atol=1e-5)
