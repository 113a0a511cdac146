"""Fields as SQL sees them: paths, inference, changes, and the functions that show features."""

import uuid
from math import log, sqrt

import numpy as np
import pytest

from tests.support.api import column, create, ids, insert, notices, refused


@pytest.fixture
def catalogue(tx):
    def build(columns, rows, likes=(1,)):
        tx.execute(f"CREATE TABLE items (id int PRIMARY KEY, {columns})")
        tx.execute("CREATE TABLE events (user_id int, item_id int)")
        insert(tx, "items", [{"id": n, **row} for n, row in enumerate(rows, 1)])
        insert(tx, "events", [{"user_id": 1, "item_id": item} for item in likes])

    return build


def test_every_kind_of_field_can_lie_inside_json(tx, catalogue):
    values = {
        "plot": "space war",
        "made": {"year": 1977},
        "tags": ["Sci-Fi"],
        "colour": "red",
        "sound": [1, 0.5],
    }
    other = {
        "plot": "village wedding",
        "made": {"year": 1930},
        "tags": "a|b",
        "colour": 5,
        "sound": [-0.5, 1],
    }
    catalogue(
        "attrs jsonb",
        [{"attrs": attrs} for attrs in (values, other, values, {}, None, dict.fromkeys(values))],
    )
    kinds = {"plot": "text", "made.year": "number", "tags": "tags", "colour": "category", "sound": "vector"}
    shop = create(tx, fields={f"attrs.{path}": kind for path, kind in kinds.items()}).fit()

    rows = shop.recommend(1)
    assert [row.score for row in rows] == pytest.approx([1, 0, 0, 0, 0], abs=1e-3)
    assert [(row.item_id, row.source) for row in rows[:3]] == [(3, "content"), (2, "content"), (4, "popular")]
    reasons = {row.reason for row in shop.explain(1, 3) if row.kind == "feature"}
    assert {"attrs.plot=space", "attrs.tags=Sci-Fi", "attrs.colour=red", "attrs.sound"} < reasons
    assert any(reason.startswith("attrs.made.year=") for reason in reasons)


def test_inferred_fields_describe_the_item_and_leave_out_keys_links_and_bookkeeping(tx, catalogue):
    tx.execute("CREATE TYPE size AS ENUM ('small', 'large'); CREATE TABLE makers (id int PRIMARY KEY)")
    tx.execute("INSERT INTO makers VALUES (1)")
    columns = {
        "title": ("text", lambda n: f"The tale of thing {n}", "text"),
        "名前": ("text", lambda n: f"宇宙の物語その{n}", "text"),
        "genres": ("text", lambda n: "Comedy|Drama" if n % 2 else "Horror", "tags"),
        "keywords": ("text", lambda n: f"tea, green, kind{n % 3}", "text"),
        "topics": ("text[]", lambda n: ["a", f"t{n % 3}"], "tags"),
        "brand": ("varchar(9)", lambda n: ["acme", "bolt"][n % 2], "category"),
        "size": ("size", lambda n: "small", "category"),
        "price": ("numeric", lambda n: n * 1.5, "number"),
        "paid": ("int", lambda n: n, "number"),
        "released_on": ("date", lambda n: f"{1950 + n}-01-01", "number"),
        "embedding": ("vector(2)", lambda n: f"[1,{n}]", "vector"),
        "audio": ("real[]", lambda n: [0.5, float(n)], "vector"),
        "maker": ("int REFERENCES makers", lambda n: 1, None),
        "seller_id": ("int", lambda n: n % 3, None),
        "imdbid": ("bigint", lambda n: 1000 + n, None),
        "related_ids": ("int[]", lambda n: [n], None),
        "reference": ("text", lambda n: f"AB-{n}", None),
        "owner": ("text", lambda n: str(uuid.UUID(int=n % 2)), None),
        "poster": ("text", lambda n: f"https://example.com/{n}", None),
        "gallery": ("text[]", lambda n: [f"https://example.com/{n}.jpg"], None),
        "created_at": ("timestamptz", lambda n: "2024-01-01", None),
        "updatedat": ("bigint", lambda n: n, None),
        "last_seen": ("timestamp", lambda n: "2024-01-01", None),
        "added": ("bigint", lambda n: 1_700_000_000 + n, None),
        "crawled": ("text", lambda n: "2024-01-01T10:00:00Z", None),
        "in_stock": ("boolean", lambda n: True, None),
        "attrs": ("jsonb", lambda n: {"colour": "red", "weight": n, "thumbUrl": "x", "vendorId": n}, None),
    }
    rows = [{name: value(n) for name, (_, value, _) in columns.items()} for n in range(30)]
    catalogue(", ".join(f"{name} {kind}" for name, (kind, _, _) in columns.items()), rows)

    with notices(tx) as heard:
        shop = create(tx)
    expected = {name: kind for name, (_, _, kind) in columns.items() if kind}
    expected |= {"attrs.colour": "category", "attrs.weight": "number"}
    assert column(tx, "SELECT fields FROM cbf.recommenders") == [expected]
    assert '"genres": "tags"' in heard[0][0]
    assert len(shop.fit().recommend(1)) == 10


def test_a_table_with_nothing_to_infer_asks_for_fields(tx, catalogue):
    catalogue("image_url text, created_at timestamptz", [])
    with refused(tx, "22023", "no column of public.items seems to describe"):
        create(tx)


def test_taste_item_features_profiles_and_the_features_view_show_the_tf_idf_weights(tx, catalogue):
    catalogue("tags text[]", [{"tags": tags} for tags in (["Sci-Fi", "C++"], ["Sci-Fi"], ["R"], ["C#"])], [1, 2])
    shop = create(tx, fields={"tags": "tags"}).fit()
    common, rare = log(5 / 3) + 1, log(5 / 2) + 1
    first = np.array([common, rare]) / sqrt(common**2 + rare**2)
    mean = (first + np.array([1, 0])) / 2
    names = ["tags=Sci-Fi", "tags=C++"]

    assert dict(shop.item_features(1)) == pytest.approx(dict(zip(names, first, strict=True)), abs=2e-6)
    assert [row.feature for row in shop.item_features(1, 1)] == ["tags=C++"]
    assert [row.feature for row in shop.taste(1)] == names
    assert [row.weight for row in shop.taste(1)] == pytest.approx(mean / np.linalg.norm(mean), abs=2e-6)
    assert tx.execute("SELECT user_id, likes, l2_norm(profile) FROM shop.profiles").fetchall() == [
        (1, 2, pytest.approx(np.linalg.norm(mean)))
    ]
    view = tx.execute(
        'SELECT feature, document_frequency, idf FROM shop.features WHERE kept ORDER BY feature COLLATE "C"'
    )
    once = (1, pytest.approx(rare))
    assert view.fetchall() == [
        ("C#", *once),
        ("C++", *once),
        ("R", *once),
        ("Sci-Fi", 2, pytest.approx(common)),
    ]


def test_the_features_view_shows_what_selection_kept(tx, catalogue):
    catalogue("tags text", [{"tags": f"{'good' if n < 10 else f'rest{n % 4}'}|noise{n % 2}"} for n in range(50)], [])
    insert(tx, "events", [{"user_id": user, "item_id": item} for user in range(8) for item in range(1, 11)])
    create(tx, fields={"tags": {"kind": "tags", "select": {"method": "chi2", "top": 1}}}).fit()
    rows = tx.execute(
        "SELECT feature, kept, num_nulls(gini, entropy, chi2, deviation) FROM shop.features ORDER BY chi2 DESC"
    ).fetchall()
    assert rows[0] == ("good", True, 0)
    assert [row[1:] for row in rows[1:]] == [(False, 0)] * 6


def test_new_fields_count_from_the_next_fit_and_new_options_at_once(tx, catalogue):
    catalogue("a text, b text", [{"a": a, "b": b} for a, b in ["xp", "xq", "yp"]])
    shop = create(tx, fields={"a": "category"}).fit()
    with notices(tx) as heard:
        shop.alter(fields={"b": "category"})
    assert heard[-1][1] == "Run: pycbf fit shop"
    assert ids(shop.recommend(1)) == ids(shop.recommend_for(features=["a=x"], exclude=[1])) == [2, 3]
    assert ids(shop.fit().recommend(1)) == [3, 2]

    shop.alter(options={"eligible": {"a": "x"}})
    shop.alter(options={"dislike_weight": 1})
    assert ids(shop.recommend(1)) == [2]
    shop.fit().alter(options={"eligible": None})
    assert ids(shop.recommend(1)) == [3, 2]
    assert column(tx, "SELECT options FROM cbf.recommenders") == [{"dislike_weight": 1}]


def test_any_script_keeps_its_words(tx, catalogue):
    titles = ["我喜欢科幻电影", "科幻电影推荐", "今天天气很好", "हिंदी फिल्म", "अच्छी फिल्म", "ＰＣ", "pc"]
    catalogue("title text", [{"title": title} for title in titles])
    shop = create(tx, fields={"title": "text"}).fit()
    for item, similar in [(1, [2]), (4, [5]), (6, [7])]:
        assert ids(row for row in shop.similar_items(item) if row.score > 0) == similar


def test_huge_empty_and_missing_texts_fit_and_serve(tx, catalogue):
    def words(start, stop):
        return " ".join(f"w{n}x" for n in range(start, stop))

    texts = [
        words(0, 9000),
        words(9000, 17_000),
        words(0, 20_000),
        "w1x filler " * 460_000,
        "",
        None,
        "apart",
    ]
    catalogue("body text", [{"body": text} for text in texts], [1, 2])
    shop = create(tx, fields={"body": "text"}).fit()
    insert(tx, "events", [{"user_id": 2, "item_id": 1}, {"user_id": 2, "item_id": 2}])
    for user in (1, 2):
        for rows in (shop.recommend(user), shop.recommend(user, exact=True)):
            assert ids(rows) == [3, 4, 7, 5, 6]
            assert 0.5 < rows[0].score <= 1
        assert len(shop.taste(user)) == 10
        features = sum(row.contribution for row in shop.explain(user, 3) if row.kind == "feature")
        assert features == pytest.approx(rows[0].score, abs=1e-4)
    shop.refresh_in_sql()
    assert column(tx, "SELECT user_id FROM shop.profiles ORDER BY 1") == [1, 2]
