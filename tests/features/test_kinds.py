from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from pycbf.errors import CbfError
from pycbf.features.encoder import ItemError
from pycbf.features.fields import KINDS, parse_fields
from tests.features.helpers import fit, labels, rows, similarities, unit


def test_tags_are_neither_split_nor_dropped():
    assert similarities(["Sci-Fi", "Hi-Fi", "C++", "C#", "R"], "tags") == pytest.approx(np.eye(5))


def test_every_way_to_write_tags_gives_one_vector():
    ways = ["Drama|War", " war | DRAMA |war|", ["Drama", None, "War"], '["War", "Drama"]']
    assert similarities(ways, "tags") == pytest.approx(np.ones((4, 4)))
    assert labels(["[rec],a|b"], "tags", separator=",") == {"[rec]", "a|b"}


def test_a_category_is_one_value():
    assert labels(["a|b", 50, 50.0, Decimal("50.00"), True, None], "category") == {"a|b", "50", "true"}


def test_long_tags_stay_distinct_and_short():
    terms = fit(["x" * 5000 + "a", "x" * 5000 + "b"], "category")[0].features["term"]
    assert terms.str.len_chars().to_list() == [200, 200]


@pytest.mark.parametrize(
    "values",
    [
        [1994, 1995, 1950],
        [Decimal(20), 22.0, "2000"],
        [20, 22, 2000, *np.geomspace(1, 1e6, 50)],
        [1994, 1995, 1950, *list(range(1950, 2000)) * 4, 99_999],
        [date(2020, 1, 1), datetime(2020, 1, 9, tzinfo=UTC), "2010-05-01"],
        [-5, -4.9, 5, 0],
    ],
)
def test_near_numbers_are_similar_and_far_ones_are_not(values):
    similar = similarities(values, "number")
    assert similar[0, 1] > 0.8
    assert similar[0, 2] == 0


def test_a_number_is_shared_between_bins_by_distance():
    encoder, _ = fit([0, 10, 20, 30, 40], "number", bins=5, scale="linear")
    assert encoder.features["label"].to_list() == [f"about {centre}" for centre in (0, 10, 20, 30, 40)]
    vectors = encoder.transform({"f": [22, None, float("nan"), 1e9, 40]}, keys=range(5))
    assert rows(vectors)[0] == pytest.approx(unit([0, 1.5 - 1.2, 1.5 - 0.2, 1.5 - 0.8, 0]), abs=1e-6)
    assert not rows(vectors)[1:3].any()
    assert (rows(vectors)[3] == rows(vectors)[4]).all()


def test_vectors_keep_their_cosines():
    vectors = fit([[3, 4], np.array([0, 2]), "[1,0]", None, [0, 0]], "vector")[1]
    assert vectors.dense == pytest.approx(np.array([[0.6, 0.8], [0, 1], [1, 0], [0, 0], [0, 0]]))


def test_standardized_dimensions_count_alike():
    vectors = fit([[100, 0.1, 7], [140, 0.3, 7], None], "vector", standardize=True)[1]
    assert vectors.dense == pytest.approx(np.array([[-1, -1, 0], [1, 1, 0], [0, 0, 0]]) / 2**0.5, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        ("vector", [1, float("nan")], [1, 2]),
        ("vector", [1, None], [1, 2]),
        ("vector", [1, 2, 3], [1, 2]),
        ("vector", "many", [1, 2]),
        ("number", "cheap", 3),
        ("number", [1], 3),
    ],
)
def test_a_bad_value_names_its_item(kind, bad, good):
    with pytest.raises(ItemError, match='field "f" of item 100') as caught:
        fit([bad, good, good], kind)
    assert caught.value.key == 100


@pytest.mark.parametrize(
    ("given", "named"),
    [("txt", "txt"), ({"kind": "text", "stemm": True}, "stemm"), ({"kind": "tags", "weight": -1}, "weight")],
)
def test_a_bad_option_is_named(given, named):
    with pytest.raises(CbfError, match=f'field "plot".*{named}'):
        parse_fields({"plot": given})


def test_every_option_is_described():
    for kind in KINDS.values():
        schema = kind.model_json_schema()
        for model in [schema, *schema.get("$defs", {}).values()]:
            assert all("description" in option for option in model["properties"].values())
