import json

import polars as pl
import pytest

import pycbf
from pycbf.cli import main


def test_a_reason_follows_the_strategy_of_the_call(dsn, capsys):
    items = {"id": [1, 2, 3], "title": ["Alien", "Aliens", "Heat"], "tags": ["space", "space", "crime"]}
    with pycbf.connect(dsn) as db:
        db.load(pl.DataFrame(items), "items", key="id")
        db.load(pl.DataFrame({"user_id": [7, 8], "item_id": [1, 3]}), "likes")
        db.create("shop", "items", "likes", fields={"tags": "tags"}, options={"strategy": "popular"}).fit()
    with pytest.raises(SystemExit):
        main(["recommend", "shop", "7", "-k", "1", "--strategy", "content", "--json", "--dsn", dsn])
    [row] = json.loads(capsys.readouterr().out)
    assert (row["title"], row["because"]) == ("Aliens", "liked Alien: space")
