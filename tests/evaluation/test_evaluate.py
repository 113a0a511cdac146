from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from pycbf.errors import CbfError
from pycbf.evaluation import Lifetimes, evaluate, html_report
from pycbf.evaluation.scores import recent_popularity
from pycbf.evaluation.splits import cold_split, random_split, time_split
from pycbf.features.fields import Weighting
from pycbf.models.options import STRATEGIES, StrategyOptions
from pycbf.models.scoring import Scorer
from tests.models.worlds import World, histories_of


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def evaluation(world):
    return evaluate(world.encode, world.fields, world.histories, StrategyOptions(), strategies=STRATEGIES)


def pairs(histories):
    return set(zip(histories.users.tolist(), histories.items.tolist(), strict=True))


def wanted(split):
    places, items = split.relevant.nonzero()
    return set(zip(split.users[places].tolist(), items.tolist(), strict=True))


@pytest.mark.parametrize("make", [random_split, cold_split, lambda histories, random: time_split(histories)])
def test_a_split_asks_for_every_held_out_like_of_users_who_keep_one(world, make):
    split = make(world.histories, np.random.default_rng(0))
    held = pairs(world.histories) - pairs(split.train)
    assert 0.1 < len(held) / len(world.histories) < 0.3
    assert wanted(split) == {(user, item) for user, item in held if user in split.train.users}


def test_the_cold_split_lists_only_items_without_training_pairs(world):
    split = cold_split(world.histories, np.random.default_rng(0))
    assert set(np.flatnonzero(split.candidates)) == set(world.histories.items) - set(split.train.items)


def test_the_time_split_trains_on_the_past_and_lists_items_live_at_its_end(world):
    starts = np.resize([0.1, 0.5, 0.9, np.nan], world.items)
    split = time_split(world.histories, Lifetimes(starts, max_age=0.5))
    assert np.array_equal(np.sort(split.train.times), np.sort(world.histories.times)[: len(split.train)])
    assert split.candidates.tolist() == [False, True, False, True] * (world.items // 4)
    assert {item % 4 for _, item in wanted(split)} == {1, 3}


def test_recent_likes_outrank_more_but_older_ones():
    weights = np.array([[1, 1, 1]] * 2 + [[1, np.nan, np.nan]] * 2)
    standing = recent_popularity(histories_of(weights, times=np.tile([1, 0, 9], (4, 1))))
    assert np.argsort(-standing).tolist() == [2, 0, 1]


def test_changing_held_out_rows_changes_no_list(world, monkeypatch):
    fields = {name: f.model_copy(update={"weighting": Weighting(method="chi2")}) for name, f in world.fields.items()}
    ranked, lists = Scorer.ranked, []
    monkeypatch.setattr(Scorer, "ranked", lambda *given: lists.append(ranked(*given)) or lists[-1])

    def time_split_lists(changed):
        lists.clear()
        items = np.where(changed, (world.histories.items + 1) % world.items, world.histories.items)
        histories = replace(world.histories, items=items.astype(np.int32))
        evaluate(world.encode, fields, histories, StrategyOptions(), strategies=STRATEGIES)
        return np.array(lists[: len(STRATEGIES) + 1])

    times = world.histories.times
    before = time_split_lists(times < 0)
    assert np.array_equal(time_split_lists(times > np.quantile(times, 0.8)), before)
    assert not any(map(np.array_equal, time_split_lists(times < 0.2), before))


def test_every_personal_strategy_beats_popularity_where_users_keep_to_a_topic(evaluation):
    main, cold = ({r.strategy: r.gain.low > 0 for r in outcome.results} for outcome in evaluation.outcomes)
    assert {name for name in main if main[name]} == set(STRATEGIES) - {"popular"}
    assert {name for name in cold if cold[name]} == set(STRATEGIES) - {"popular", "collaborative"}
    assert evaluation.verdict.startswith("content beats recent popularity: NDCG@10 0.")
    assert len(evaluation.records()) == 2 * 8 * 7


def test_the_verdict_claims_no_gain_from_meaningless_content():
    world = World(shuffled=True)
    verdict = evaluate(world.encode, world.fields, world.histories, StrategyOptions(), by_time=False).verdict
    assert "beats" not in verdict
    assert "random split" in verdict


@pytest.mark.parametrize("users", [0, 10])
def test_too_little_data_says_how_much_is_needed(users):
    world = World(users=users)
    with pytest.raises(CbfError, match=r"needs 30 users .* has \d+\nHINT: About 100 users"):
        evaluate(world.encode, world.fields, world.histories, StrategyOptions())


def test_the_report_keeps_users_text_as_text_and_loads_nothing(evaluation):
    text = '<img src="x"> & </li>'
    tags, attributes, texts = [], set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, given: (tags.append(tag), attributes.update(dict(given)))
    parser.handle_data = texts.append
    parser.feed(html_report(evaluation, text, lambda item: f"{text} {item}"))
    assert f"{text} {evaluation.outcomes[0].samples[0].listed[0]}" in map(str.strip, texts)
    assert evaluation.verdict in texts
    assert tags.count("svg") == 2 * 7
    assert not {"img", "script", "link"} & set(tags)
    assert not {"src", "href"} & attributes
