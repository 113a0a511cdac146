"""One read of each kind from the recommender `shop`."""

READS = [
    "recommend(1)",
    "recommend(2)",
    "recommend(9999)",
    "recommend(NULL)",
    "recommend(3, exact => true)",
    """recommend(3, filter => '{"price": {"lt": 50}}', diversity => 0.3, max_per => '{"brand": 2}')""",
    """similar_items(4, boost => '[{"add": 0.1, "where": {"added_at": {"lt": "2020-01-01"}}}]')""",
    "recommend_for('{1, 2}', '{3}', '{tags=tag1}')",
    "scores(2) ORDER BY distance, item_id LIMIT 5",
    "audience(4)",
    "explain(2, 16)",
    "taste(2)",
    "item_features(4)",
    "features ORDER BY 1, 2",
]


def results(db, reads=READS):
    found = [db.execute(f"SELECT * FROM shop.{read}").fetchall() for read in reads]
    assert all(found)
    return found
