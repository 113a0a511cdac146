"""The prepared public data sets, which lie beside the project and are never committed."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"


@dataclass(frozen=True)
class Dataset:
    name: str
    items: pl.DataFrame  # item_id, the fields, and is_cold or label
    interactions: pl.DataFrame | None  # user_id, item_id, warm_test, cold_test; perhaps rating, unix_time
    fields: dict[str, str]
    like_threshold: float | None


def load(name: str) -> Dataset:
    """One of films, office, papers, recipes, news-ja and news-zh."""
    folder = FOLDER / name
    about = json.loads((folder / "dataset.json").read_text())
    items = pl.read_csv(folder / "items.csv.gz", infer_schema_length=None)
    log = folder / "interactions.csv.gz"
    interactions = pl.read_csv(log, infer_schema_length=None) if log.exists() else None
    return Dataset(name, items, interactions, about["fields"], about.get("like_threshold"))
