"""Evaluating and tuning on a recommender's own tables. Only `tune` with `apply` changes what is served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from pycbf import evaluation
from pycbf.catalogue import Key
from pycbf.errors import CbfError
from pycbf.evaluation import Evaluation, Lifetimes, Tuning
from pycbf.features.encoder import Encoder, analyse
from pycbf.features.fields import Field, parse_fields
from pycbf.histories import Histories
from pycbf.jobs.fit import fit
from pycbf.models.options import STRATEGIES, Strategy, StrategyOptions
from pycbf.options import strategy_options
from pycbf.progress import SILENT, Progress
from pycbf.store.embeddings import StoredEmbeddings
from pycbf.store.reading import one_row, read_items, read_users
from pycbf.store.registry import Recommender, lookup
from pycbf.store.statements import Connection, job_transaction, transaction
from pycbf.vectors import Vectors


@dataclass(frozen=True)
class Evaluated:
    evaluation: Evaluation
    keys: list[Key]  # of the items, by the row numbers that the evaluation's samples have


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    fields: dict[str, Any]  # the winner, as arguments for cbf.alter_recommender
    options: dict[str, Any]
    applied: bool


@dataclass(frozen=True)
class _Material:
    keys: list[Key]
    fields: Mapping[str, Field]
    options: StrategyOptions
    histories: Histories
    lifetimes: Lifetimes | None
    encode: evaluation.Encode


def evaluate(
    connection: Connection,
    name: str,
    *,
    strategies: Sequence[Strategy] = (),
    k: int = 10,
    by_time: bool | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Evaluated:
    """Score strategies on held-out likes, and add the figures to `cbf.evaluations`."""
    if unknown := set(strategies) - set(STRATEGIES):
        raise CbfError(f'there is no strategy "{min(unknown)}"', f"The strategies are {', '.join(STRATEGIES)}.")
    recommender = lookup(connection, name)
    if by_time and not recommender.time_column:
        raise CbfError(f'recommender "{name}" has no time_column to split by', "Use the random split.")
    given = _read(connection, recommender, progress)
    result = evaluation.evaluate(
        given.encode,
        given.fields,
        given.histories,
        given.options,
        strategies=strategies,
        k=k,
        by_time=by_time,
        lifetimes=given.lifetimes,
        seed=seed,
        progress=progress,
    )
    records = [
        record for record in result.records() if np.isfinite([record["value"], record["low"], record["high"]]).all()
    ]
    with transaction(connection) as cursor:
        cursor.execute(recommender.statement("write_evaluation"), [Jsonb(records)])
    return Evaluated(result, given.keys)


def tune(
    connection: Connection,
    name: str,
    *,
    apply: bool = False,
    budget: float | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Tuned:
    """Search for better fields and options for `budget` seconds; with `apply`, store them and fit."""
    recommender = lookup(connection, name)
    given = _read(connection, recommender, progress)
    seconds = evaluation.BUDGET if budget is None else budget
    tuning = evaluation.tune(
        given.encode, given.fields, given.histories, given.options, budget=seconds, seed=seed, progress=progress
    )
    del given
    fields = {
        column: {"kind": field.kind} | field.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        for column, field in tuning.fields.items()
    }
    # None removes an option that the winner leaves at its default.
    stale = dict.fromkeys(recommender.options.keys() & StrategyOptions.model_fields.keys())
    options = stale | tuning.options.model_dump(mode="json", exclude_defaults=True)
    if apply:
        if lookup(connection, name) != recommender:
            raise CbfError(f'recommender "{name}" was changed during the search', f"Run it again: pycbf tune {name}")
        _alter(connection, recommender, fields, options)
        try:
            fit(connection, name, progress)
        except BaseException:
            if not connection.closed:
                _alter(connection, recommender, recommender.fields, dict.fromkeys(options) | recommender.options)
            raise
    return Tuned(tuning, fields, options, apply)


def _alter(connection: Connection, recommender: Recommender, fields: Any, options: Any) -> None:
    """Without the notice that a fit is due, as one follows."""
    with transaction(connection) as cursor:
        cursor.execute(recommender.statement("alter"), [recommender.name, Jsonb(fields), Jsonb(options)])


def _read(connection: Connection, recommender: Recommender, progress: Progress) -> _Material:
    fields, options = parse_fields(recommender.fields), strategy_options(recommender.options)
    with progress.step("Reading"), job_transaction(connection) as cursor:
        threshold, half_life, max_age = one_row(cursor, recommender, "evaluation_settings")
        catalogue, columns = read_items(cursor, recommender, recommender.fields)
        blocks = read_users(cursor, recommender, catalogue, threshold, capped=False)
        whole = Histories.stacked(users.histories for users in blocks)
        histories = replace(whole, half_life=half_life, max_history=recommender.options.get("max_history"))
        lifetimes = None
        if "item_time_column" in recommender.options:
            born = dict(cursor.execute(recommender.statement("births")).fetchall())
            lifetimes = Lifetimes(np.array([born.get(key) for key in catalogue.keys], np.float64), max_age or np.inf)
    if rules := sorted(recommender.options.keys() & {"eligible", "group_column", "tenant_column"}):
        progress.note(f"The figures are for lists from the whole catalogue, without {' and '.join(rules)}.")
    used = {column: field for column, field in fields.items() if field.weight}
    cache = StoredEmbeddings(connection, recommender)
    analysis = analyse(used, columns, keys=catalogue.keys, cache=cache, progress=progress)

    def encode(tried: Mapping[str, Field], training: Histories) -> Vectors:
        return Encoder.weigh(tried, analysis, histories=[training])[1]

    return _Material(catalogue.keys, fields, options, histories, lifetimes, encode)
