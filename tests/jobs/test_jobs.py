"""The fit and the refresh: scores on real data, refusals, and what other sessions see meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from pycbf.errors import CbfError
from pycbf.features.pretrained import cached
from pycbf.jobs.fit import fit
from pycbf.jobs.refresh import refresh
from tests.support.api import Api, column, create, ids, insert
from tests.support.oracle import Oracle
from tests.support.shop import MIXED, Shop
from tests.support.watcher import Watcher


def test_the_sklearn_preset_scores_movielens_as_scikit_learn_does(db, shared_data):
    folder = shared_data / "raw" / "ml-100k"
    names = [line.split("|")[0] for line in (folder / "u.genre").read_text().split()]
    films = [line.split("|") for line in (folder / "u.item").read_text("latin-1").splitlines()]
    texts = [" ".join(name for name, flag in zip(names, film[5:], strict=True) if flag == "1") for film in films]
    ratings = np.loadtxt(folder / "u.data", int)[:, :3]
    db.execute("""
        CREATE TABLE items (id int PRIMARY KEY, genres text);
        CREATE TABLE events (user_id int, item_id int, rating int, PRIMARY KEY (user_id, item_id));
    """)
    insert(db, "items", [{"id": int(film[0]), "genres": text} for film, text in zip(films, texts, strict=True)])
    insert(db, "events", [{"user_id": u, "item_id": i, "rating": r} for u, i, r in ratings.tolist()])
    fields = {"genres": {"kind": "text", "preset": "sklearn"}}
    shop = create(db, fields=fields, rating_column="rating", options={"like_threshold": 4}).fit()

    vectors = TfidfVectorizer().fit_transform(texts).toarray()
    users = np.unique(ratings[ratings[:, 2] >= 4, 0]).tolist()
    assert len(users) == 942
    for user in users:
        _, items, stars = ratings[ratings[:, 0] == user].T
        scores = cosine_similarity(vectors[items[stars >= 4] - 1].mean(axis=0, keepdims=True), vectors)[0]
        scores[items - 1] = -1
        rows = shop.recommend(user)
        assert [row.score for row in rows] == pytest.approx(np.sort(scores)[::-1][:10], abs=1e-5)
        assert [row.score for row in rows] == pytest.approx(scores[np.array(ids(rows)) - 1], abs=1e-5)
    for rows in (shop.recommend(1), shop.recommend(1, exact=True)):
        assert ids(rows) == [316, 345, 347, 382, 409, 481, 522, 523, 598, 652]
        assert [row.score for row in rows] == pytest.approx([0.745285] * 10, abs=1.1e-6)


def test_a_like_threshold_comes_from_the_scale_and_is_printed(db, teas):
    create(db, fields={"title": "text"}, rating_column="rating")
    for scale, threshold in [
        ([1, 2, 3, 4, 5], 4),
        ([0.5, 3.5, 4, 5], 4),
        (range(1, 11), 8),
        ([0, 1], 1),
        ([-1, 1], 1),
    ]:
        db.execute("DELETE FROM events")
        insert(db, "events", [{"user_id": n, "item_id": 1, "rating": rating} for n, rating in enumerate(scale)])
        watcher = Watcher()
        assert fit(db, "shop", watcher).like_threshold == threshold
        assert any(f"{threshold} or more" in note for note in watcher.notes)
        sources = [Api(db, "shop").recommend(n)[0].source for n in range(len(scale))]
        assert sources == ["content" if rating >= threshold else "popular" for rating in scale]


def test_a_catalogue_without_interactions_fits_and_the_first_one_counts(db, teas):
    db.execute("DELETE FROM events")
    shop = create(db, fields={"title": "text"}).fit()
    assert ids(shop.recommend(1)) == [1, 2, 3]
    db.execute("INSERT INTO events VALUES (1, 1)")
    assert ids(shop.recommend(1)) == [3, 2]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM items", "public.items has no items"),
        ("UPDATE items SET title = '', sound = NULL", "title"),
        ("UPDATE items SET sound = '{NaN, 1}' WHERE id = 3", r"item 3\b"),
        ("UPDATE items SET sound = '{NULL, 1}' WHERE id = 3", r"item 3\b"),
        ("UPDATE items SET sound = '{1, 2, 3}' WHERE id = 3", r"item 3\b"),
        ("ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (3)", "id = 3"),
    ],
)
def test_a_fit_that_is_refused_names_the_cause_and_leaves_the_old_model(db, teas, damage, message):
    shop = create(db, fields={"title": "text", "sound": "vector"}).fit()
    before = db.execute("TABLE cbf_shop.vectors").fetchall()
    db.execute(damage)
    with pytest.raises(CbfError, match=message) as caught:
        shop.fit()
    assert caught.value.hint
    assert db.execute("TABLE cbf_shop.vectors").fetchall() == before


def test_an_unknown_recommender_is_named_beside_the_known_ones(db, teas):
    create(db, fields={"title": "text"})
    for job in (fit, refresh):
        with pytest.raises(CbfError, match=r'(?s)"shpo".*are shop'):
            job(db, "shpo")


def test_only_changed_text_is_embedded_again_and_another_model_rebuilds_all(db, teas, monkeypatch):
    encoded = []

    class Counting:
        def __init__(self, field):
            self.identity = field.model

        def vector(self, content):
            return np.random.default_rng([*self.identity.encode(), *content]).normal(size=4).astype(np.float32)

        def encode(self, contents):
            encoded.extend(contents)
            return np.array([self.vector(content) for content in contents])

    def embedded_after(statement):
        encoded.clear()
        db.execute(statement)
        shop.fit()
        return sorted(encoded)

    monkeypatch.setattr(cached, "find_model", Counting)
    shop = create(db, fields={"title": {"kind": "embedding", "model": "first"}, "price": "number"})
    assert embedded_after("") == [b"black tea", b"coffee", b"green tea"]
    assert embedded_after("UPDATE items SET price = 9 WHERE id = 1") == []
    assert embedded_after("UPDATE items SET title = 'green tea' WHERE id = 1") == []
    assert embedded_after("UPDATE items SET title = 'white tea' WHERE id = 1") == [b"white tea"]
    second = {"title": {"kind": "embedding", "model": "second"}}
    shop.alter(fields=second)
    assert embedded_after("") == [b"black tea", b"coffee", b"white tea"]
    assert column(db, "SELECT model FROM cbf_shop.embeddings") == ["second"] * 3
    model = Counting(type("Field", (), second["title"]))
    for title, dense in db.execute("SELECT title, dense::real[] FROM items JOIN cbf_shop.vectors ON id = item_id"):
        vector = model.vector(title.encode())
        assert dense == pytest.approx(vector / np.linalg.norm(vector), abs=1e-6)


@pytest.mark.parametrize("job", [fit, refresh])
def test_an_open_job_blocks_no_reader_or_writer_and_shows_nothing_until_it_commits(db, other, job):
    shop = Shop(db, items=100)
    shop.create(MIXED)
    db.execute("UPDATE items SET title = 'changed' WHERE id < 50; DELETE FROM events WHERE id % 2 = 0")

    def seen_from(connection):
        api = Api(connection, "shop")
        lists = [api.recommend(1), api.recommend(None), api.similar_items(2), api.audience(3), api.taste(1)]
        return lists, connection.execute("SELECT * FROM shop.profiles ORDER BY 1").fetchall()

    old = seen_from(other)
    with db.transaction():
        job(db, "shop")
        new = seen_from(db)
        assert seen_from(other) == old != new
        other.execute("UPDATE items SET price = 1; UPDATE events SET amount = 1")
    assert seen_from(other) == new


def test_writes_and_migrations_during_a_fit_go_through_and_count(db, other):
    shop = Shop(db, items=100)
    api = shop.create()

    def meanwhile():
        other.execute("ALTER TABLE items ADD note text; DELETE FROM items WHERE id % 5 = 0")
        insert(other, "events", [shop.event(user) for user in range(shop.users + 3)])

    fit(db, "shop", Watcher("Publishing", meanwhile))
    oracle = Oracle(db, "shop")
    for user in range(shop.users + 3):
        oracle.recommend(user).check(api.recommend(user))


def test_a_fit_refuses_to_publish_over_a_changed_definition(db, other, teas):
    create(db, fields={"title": "text"})
    with pytest.raises(CbfError, match="changed during the fit"):
        fit(db, "shop", Watcher("Publishing", lambda: Api(other, "shop").alter(fields={"price": "number"})))
    assert column(db, "SELECT count(*) FROM cbf_shop.vectors") == [0]


def test_jobs_at_once_leave_one_whole_model(db, dsn):
    shop = Shop(db, items=200)
    api = shop.create()
    db.execute("DELETE FROM items WHERE id % 7 = 0; DELETE FROM events WHERE id % 3 = 0")

    def run(job):
        with psycopg.connect(dsn, autocommit=True) as connection:
            job(connection, "shop")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, [fit, refresh, fit, refresh]))
    oracle = Oracle(db, "shop")
    for user in range(shop.users):
        oracle.recommend(user).check(api.recommend(user))


def test_a_refresh_rebuilds_only_the_shortlists_of_changed_histories(db):
    shop = Shop(db, items=100)
    api = shop.create(rating_column="rating", options={"like_threshold": 4})
    assert api.refresh().shortlists == 0
    insert(db, "events", [shop.event(1), shop.event(500)])
    db.execute("UPDATE events SET rating = 0 WHERE user_id = 2; UPDATE events SET amount = 7")
    db.execute("DELETE FROM events WHERE user_id = 3")
    assert api.refresh().shortlists == 3
    assert api.refresh().shortlists == 0
    for table in ("cbf_shop.shortlists", "cbf_shop.likes", "shop.profiles"):
        assert column(db, f"SELECT count(*) FROM {table} WHERE user_id = 3") == [0]


def test_a_refresh_starts_again_when_a_fit_overtakes_it(db, other):
    shop = Shop(db, items=100)
    api = shop.create()
    insert(db, "events", [shop.event(1)])

    def refit():
        other.execute("DELETE FROM items WHERE id < 20")
        fit(other, "shop")

    refresh(db, "shop", Watcher("Publishing", refit))
    Oracle(db, "shop").recommend(1).check(api.recommend(1))
