"""A recommender's options, and the JSON arguments of calls.

SQL checks them against sql/settings.json, which `python -m pycbf.options` writes from these models.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field as Option
from pydantic import ValidationError

from pycbf.errors import CbfError
from pycbf.features.fields import KINDS, Options
from pycbf.models.options import StrategyOptions
from pycbf.store.scripts import SQL

Interval = Annotated[str, Option(json_schema_extra={"format": "interval"})]
Amount = Annotated[float, Option(ge=-1e6, le=1e6)]


class Seen(Options):
    events: list[str] | None = Option(None, description="The events that hide an item; by default all.")
    lasts: Interval | None = Option(None, alias="for", description="For how long; by default for good.")


class RecommenderOptions(StrategyOptions):
    like_threshold: float | None = Option(None, description="The lowest rating that is a like.")
    dislike_threshold: float | None = Option(None, description="The highest rating that is a dislike.")
    dislike_weight: Annotated[float, Option(ge=0, le=1000)] | None = Option(
        None, description="How much a dislike counts against a like's 1; 0.5 by default."
    )
    weight_column: str | None = Option(None, description="A number that says how much an interaction counts.")
    event_column: str | None = Option(None, description="The kind of an interaction, such as view.")
    event_weights: dict[str, Amount] | None = Option(None, description="How much each kind counts.")
    half_life: Interval | None = Option(None, description="An interaction's weight halves in this time.")
    history_window: Interval | None = Option(None, description="Older interactions shape no profile.")
    max_history: Annotated[int, Option(ge=1, le=1_000_000)] | None = Option(
        None, description="Only this many of the newest likes and dislikes shape a profile."
    )
    popular_window: Interval | None = Option(None, description="Older likes do not count for popularity.")
    seen: Seen | None = Option(None, description="Which interactions hide an item, and for how long.")
    eligible: dict[str, Any] | None = Option(None, description="A filter that holds for every call.")
    item_time_column: str | None = Option(None, description="When an item appeared.")
    max_age: Interval | None = Option(None, description="Older items are never returned.")
    group_column: str | None = Option(None, description="Items with the same value are variants of one.")
    tenant_column: str | None = Option(None, description="Items with different values never meet.")


class Boost(Options):
    add: Amount = Option(description="It is the amount added to the score.")
    where: dict[str, Any] | None = Option(None, description="A filter for the items that get it.")
    fade: str | None = Option(None, description="A time column, by whose age the amount shrinks.")
    half_life: Interval | None = Option(None, description="The age at which half of it is left.")


class Settings(Options):
    options: RecommenderOptions
    boost: list[Boost] = Option(max_length=100)
    max_per: dict[str, Annotated[int, Option(ge=1, le=1_000_000)]]


def strategy_options(options: Mapping[str, Any]) -> StrategyOptions:
    """Those of a recommender's options that training needs."""
    try:
        return StrategyOptions(**{key: value for key, value in options.items() if key in StrategyOptions.model_fields})
    except ValidationError as error:
        raise CbfError(error.errors()[0]["msg"], "Change the option with cbf.alter_recommender().") from None


def settings_json() -> str:
    """The JSON Schema of the options, of the call arguments and, under `kinds`, of each kind of field."""
    schema = Settings.model_json_schema()
    schema["kinds"] = {name: kind.model_json_schema() for name, kind in KINDS.items()}
    schema["trained"] = list(StrategyOptions.model_fields)
    for kind in schema["kinds"].values():
        schema["$defs"] |= kind.pop("$defs", {})
    return json.dumps(schema, sort_keys=True) + "\n"


if __name__ == "__main__":
    (SQL / "settings.json").write_text(settings_json(), "utf-8")
