import json

import numpy as np
import pytest

import pycbf
from pycbf.cli import main
from pycbf.errors import CbfError
from pycbf.histories import Histories
from pycbf.jobs import evaluate as job
from tests.support.shop import Shop


def fitted(db, users=150, **arguments):
    return pycbf.connect(db).recommender(Shop(db, items=300, users=users).create(**arguments).name)


def served(recommender):
    return recommender.definition, [recommender.recommend(user) for user in range(10)]


def test_evaluate_stores_what_it_prints_and_changes_nothing_served(db, dsn, tmp_path, capsys):
    recommender = fitted(db, time_column="at", options={"half_life": "90 days", "item_time_column": "added_at"})
    db.execute("UPDATE items SET title = title || ' <b>'")
    before, page = served(recommender), tmp_path / "report.html"
    flags = ["--strategy", "content,weighted", "--report", str(page), "--json", "--dsn", dsn]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", recommender.name, *flags])

    printed = json.loads(capsys.readouterr().out)
    stored = db.execute("SELECT split, strategy, metric, value FROM cbf.evaluations").fetchall()
    assert sorted(stored) == sorted((f["split"], f["strategy"], f["metric"], f["value"]) for f in printed["figures"])
    assert {strategy for _, strategy, _, _ in stored} == {"content", "weighted", "recent popularity"}
    assert "&lt;b&gt;" in page.read_text()
    assert served(pycbf.connect(db).recommender(recommender.name)) == before


def test_tune_changes_what_is_served_only_when_applied(db):
    recommender = fitted(db)
    db.execute("UPDATE items SET title = 'w' || id % 7, tags = ARRAY['t' || id % 5]")  # says nothing of the topic
    recommender.fit()
    before = served(recommender)
    assert recommender.tune(budget=0.01).tuning.after.value > 0
    assert served(recommender) == before

    tuned = recommender.tune(apply=True, budget=0.01)
    assert tuned.tuning.after.value > tuned.tuning.before.value
    assert recommender.definition.options["strategy"] == tuned.tuning.options.strategy
    assert recommender.recommend(3)[0]["source"] in ("hybrid", "collaborative", "learned")


def test_a_fit_that_fails_after_tuning_leaves_the_definition_as_it_was(db, monkeypatch):
    recommender = fitted(db)
    before = served(recommender)

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(job, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        recommender.tune(apply=True, budget=0.01)
    assert served(pycbf.connect(db).recommender(recommender.name)) == before


def test_too_little_data_says_how_much_is_needed(db):
    recommender = fitted(db, users=3)
    before = served(recommender)
    for run in recommender.evaluate, lambda: recommender.tune(apply=True):
        with pytest.raises(CbfError, match=r"\d+ users"):
            run()
    assert served(pycbf.connect(db).recommender(recommender.name)) == before
    assert not db.execute("SELECT * FROM cbf.evaluations").fetchall()


def test_faded_weights_do_not_tell_when_the_held_out_likes_came():
    def training_weights(held_out_day):
        days = np.array([0.0, 10.0, held_out_day])
        weights = (0.5 ** ((days[-1] - days) / 10)).astype(np.float32)
        zeros, rows = np.zeros(3, np.int32), np.arange(3, dtype=np.int32)
        histories = Histories((1, 3), zeros, rows, weights, np.ones(3, bool), times=days, half_life=10)
        return histories.without(rows == 2).weights

    assert training_weights(20) == pytest.approx([0.5, 1])
    assert training_weights(300) == pytest.approx([0.5, 1])


def test_held_out_likes_do_not_use_up_max_history():
    users, rows = np.array([0, 0, 0, 0, 1], np.int32), np.arange(5, dtype=np.int32)
    days = np.array([2.0, 1.0, 3.0, 4.0, 1.0])
    histories = Histories((2, 5), users, rows, np.ones(5, np.float32), np.ones(5, bool), times=days, max_history=2)
    assert histories.without(rows == 3).weights.tolist() == [1, 0, 1, 1]
