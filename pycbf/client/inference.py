"""Works out which column plays which role, where that is plain, and asks where it is not.

Each role has a list of clues, strongest first: constraints, then names, then values. The first clue that
any column answers to decides; if several columns answer to it, the user has to choose.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from pycbf.client.tables import Column, Table, plain
from pycbf.errors import CbfError
from pycbf.progress import Progress

Clue = Callable[[Column], object]
Choice = str | Literal[False] | None  # a column, no column, or left to inference

ID = "(id|key|no|number|code|uuid|番号|コード|编号)"
ITEM_NAME = re.compile(f"(item|product|article|商品|アイテム|物品){ID}?|sku|asin|isbn")
USER_NAME = re.compile(
    f"(user|customer|member|visitor|reader|reviewer|buyer|client|account|ユーザー?|顧客|会員|用户)({ID}|name)?|uid"
)
RATING_NAME = re.compile(".*rating|stars?|score|評価|评分")
EVENT_TIME_NAME = re.compile("timestamp|unixtime|(created|occurred|rated)(at|on)?")
MOSTLY = 0.9  # a log outlives some of its items


def infer_columns(
    items: Table, interactions: Table, given: dict[str, Choice], progress: Progress
) -> dict[str, str | None]:
    """The column arguments of `cbf.create_recommender`, with those left as None in `given` filled in."""
    taken = [interactions.column(name) for role, name in given.items() if name and role != "item_key"]
    free = [column for column in interactions.columns if column not in taken]

    def settle(role: str, table: Table, clues: Sequence[Clue], candidates: Sequence[Column]) -> Column | None:
        if given[role] is False:
            return None
        column = table.column(name) if (name := given[role]) else _choose(role, table, clues, candidates)
        if table is interactions and column in free:
            free.remove(column)
        return column

    def require(role: str, table: Table, clues: Sequence[Clue], columns: Sequence[Column]) -> Column:
        candidates = [column for column in columns if column.can_be_key]
        if column := settle(role, table, clues, candidates):
            return column
        raise _unclear(role, table, candidates or table.columns)

    key = require("item_key", items, _key_clues(items, interactions), items.columns)
    item = require("item_column", interactions, _item_clues(items, key, interactions), free)
    _check_same_kind(items, key, interactions, item)
    rating = settle("rating_column", interactions, [_is_rating], free)
    time = settle("time_column", interactions, [_is_event_time, _is_time], free)
    user = require("user_column", interactions, _user_clues(), free)

    numbers = [column.name for column in free if column.kind in ("integer", "fraction") and not _is_id(column)]
    if given["rating_column"] is None and rating is None and numbers:
        progress.note(
            "Found no rating column, so every interaction counts as a like. "
            f"If {' or '.join(numbers)} holds ratings, give {_flag('rating_column')}."
        )
    roles = {
        "item_key": key,
        "user_column": user,
        "item_column": item,
        "rating_column": rating,
        "time_column": time,
    }
    return {role: column.name if column else None for role, column in roles.items()}


def _check_same_kind(items: Table, key: Column, interactions: Table, item: Column) -> None:
    """Two files can disagree, when only one of them has an id with a letter or a leading zero."""
    if {key.kind, item.kind} == {"text", "integer"}:
        table, column = (items, key) if key.kind == "integer" else (interactions, item)
        raise CbfError(
            f"{items.name}.{key.name} is {key.kind}, but {interactions.name}.{item.name} is {item.kind}",
            f"Load {table.name} again with --replace --text {column.name}, or cast it in a view.",
        )


def _key_clues(items: Table, interactions: Table) -> list[Clue]:
    logged = interactions.columns
    referred = {column.referred_column for column in logged if column.referred_table == items.qualified}
    shared = {plain(column.name) for column in logged} - {"id"}
    return [
        lambda column: column.name in referred,
        lambda column: plain(column.name) in shared and _names_item(column, items) and items.is_unique(column),
        lambda column: column.is_primary,
        lambda column: plain(column.name) in shared and items.is_unique(column),
        lambda column: plain(column.name) == "id" and items.is_unique(column),
        lambda column: _names_item(column, items) and items.is_unique(column),
    ]


def _item_clues(items: Table, key: Column, interactions: Table) -> list[Clue]:
    def holds_item_keys(column: Column) -> bool:
        # Small numbers of any meaning are likely to be keys of items too.
        has_other_role = column.is_primary or column.referred_table or _is_user(column) or _is_rating(column)
        return not has_other_role and interactions.share_of_items(column, items, key) >= MOSTLY

    return [
        lambda column: (column.referred_table, column.referred_column) == (items.qualified, key.name),
        lambda column: plain(column.name) == plain(key.name) != "id",
        lambda column: _names_item(column, items),
        holds_item_keys,
    ]


def _user_clues() -> list[Clue]:
    return [
        lambda column: _is_user(column) and _is_id(column),
        _is_user,
        lambda column: re.search(r"\W(users?|customers?|members?|accounts?)\W?$", column.referred_table or ""),
        lambda column: not column.is_primary and plain(column.name) != "id",
    ]


def _choose(role: str, table: Table, clues: Sequence[Clue], candidates: Sequence[Column]) -> Column | None:
    for clue in clues:
        matches = [column for column in candidates if clue(column)]
        if len(matches) > 1:
            raise _unclear(role, table, matches)
        if matches:
            return matches[0]
    return None


def _unclear(role: str, table: Table, candidates: Sequence[Column]) -> CbfError:
    return CbfError(
        f"cannot tell which column of {table.qualified} is the {role.replace('_', ' ')}",
        f"Give {_flag(role)}, with one of: {', '.join(column.name for column in candidates)}.",
    )


def _flag(role: str) -> str:
    return f"--{role.replace('_', '-')} ({role}= in Python)"


def _names_item(column: Column, items: Table) -> bool:
    table = plain(items.name)
    nouns = "|".join({table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table)})
    return bool(ITEM_NAME.fullmatch(plain(column.name)) or re.fullmatch(f"({nouns}){ID}?", plain(column.name)))


def _is_id(column: Column) -> bool:
    return column.is_primary or bool(column.referred_table) or bool(re.search(f"{ID}$", plain(column.name)))


def _is_user(column: Column) -> bool:
    return bool(USER_NAME.fullmatch(plain(column.name)))


def _is_rating(column: Column) -> bool:
    return column.kind in ("integer", "fraction") and bool(RATING_NAME.fullmatch(plain(column.name)))


def _is_time(column: Column) -> bool:
    return column.kind == "time"


def _is_event_time(column: Column) -> bool:
    is_time = column.kind in ("time", "integer", "fraction")  # a number is Unix time
    return is_time and bool(EVENT_TIME_NAME.fullmatch(plain(column.name)))
