import numpy as np
import pytest
from scipy.sparse import csr_array

from pycbf.errors import CbfError
from pycbf.evaluation import tune, tuning
from pycbf.evaluation.blending import PARTS, Mix, Pool, _Space
from pycbf.evaluation.scores import score_split
from pycbf.evaluation.splits import Split
from pycbf.evaluation.validation import Fold
from pycbf.models.options import STRATEGIES, StrategyOptions
from pycbf.models.scoring import Scorer
from pycbf.models.signals import train
from tests.models.worlds import World, whole

SMALL = StrategyOptions(factors=16)


def tuned(world, **arguments):
    return tune(world.encode, world.fields, world.histories, SMALL, **arguments)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param({"users": 300, "shuffled": True}, id="strong co-occurrence, shuffled tags"),
        pytest.param({"users": 250, "items": 600, "topics": 40, "likes": 3}, id="good tags, sparse likes"),
    ],
)
def test_tuning_ends_within_two_percent_of_the_best_single_strategy(shape, monkeypatch):
    monkeypatch.setattr(tuning, "_MAX_FOLDS", 1)
    world = World(**shape)
    winner = tuned(world)
    # Every unseen item of a user's topic is relevant, so luck in a few held-out likes decides nothing.
    users, items = np.arange(world.users), np.arange(world.items)
    unseen = world.histories.matrix(world.histories.hides).toarray() == 0
    relevant = csr_array(unseen & (users[:, None] % world.topics == items % world.topics))
    split = Split("topics", world.histories, items >= 0, users, relevant)

    def ndcgs(fields, options, strategies):
        outcome = score_split(split, world.encode(fields, split.train), options, strategies, 10)
        return [result.metrics["ndcg"].value for result in outcome.results]

    ours = ndcgs(winner.fields, winner.options, [winner.options.strategy])[0]
    assert ours >= 0.98 * max(ndcgs(world.fields, SMALL, ["content", "learned", "collaborative", "popular"]))


def test_tuning_repeats_with_its_seed_and_finds_the_field_that_matters(monkeypatch):
    monkeypatch.setattr(tuning, "_MAX_FOLDS", 1)
    world = World(users=150, items=240, likes=4, noise=10)
    winner = tuned(world, seed=3)
    assert winner == tuned(world, seed=3)
    assert winner.finished
    assert winner.fields["topic"].weight > winner.fields["noise"].weight
    assert winner.after.value > winner.before.value
    assert set(winner.strategies) == set(STRATEGIES)
    assert StrategyOptions.model_validate_json(winner.options.model_dump_json()) == winner.options


def test_a_spent_budget_still_gives_a_fitted_blend():
    winner = tuned(World(shuffled=True), budget=1e-9)
    assert (winner.finished, len(winner.trials)) == (False, 1)
    assert winner.options.blend is not None


def test_too_little_data_says_how_much_is_needed_and_that_much_is_enough():
    with pytest.raises(CbfError, match=r"needs 30 users .*\nHINT: About 100 users with 5 likes"):
        tuned(World(users=20))
    assert tuned(World(users=100, likes=5), budget=1e-9).after.value > 0


def test_the_blend_is_fitted_on_the_scores_that_are_served():
    world = World(items=64)
    options = Mix(*(np.linspace(0.2, 0.9, size) for size in (len(PARTS), 5, 5, 5))).applied(SMALL)
    fold = Fold.draw(world.histories, np.random.default_rng(0))
    history, users = fold.split.train, fold.split.users
    vectors = world.encode(world.fields, history)
    pool = fold.pools(vectors, options, 10)[-1]
    fitted = np.where(pool.valid, pool.scores(*Mix.of(options).weights(pool.likes)), -np.inf)
    queries, items = Scorer(
        vectors, train(vectors, history, options, users=users), history, options, users
    ).factorised()
    served = whole(queries) @ whole(items).T
    served[history.matrix(history.hides)[users].nonzero()] = -np.inf
    np.testing.assert_allclose(np.sort(fitted)[:, -20:], np.sort(served)[:, -20:], atol=1e-5)


def test_the_gradient_of_the_blends_quality_equals_finite_differences():
    random = np.random.default_rng(0)
    valid = random.random((40, 20)) < 0.9
    relevant = valid & (random.random((40, 20)) < 0.2)
    values = random.normal(size=(40, len(PARTS), 20))
    pool = Pool(values, random.random((40, 20)), valid, relevant, random.integers(1, 30, 40), np.full(40, 2.0))
    space = _Space.of([pool])

    def quality(point):
        return space.quality([(pool, 0.7)], point, 10)

    point = space.centre + random.random(len(space.centre)) / 3
    steps = np.eye(len(point)) * 1e-3
    expected = [(quality(point + step)[0] - quality(point - step)[0]) / 2e-3 for step in steps]
    np.testing.assert_allclose(quality(point)[1], expected, atol=3e-4)
