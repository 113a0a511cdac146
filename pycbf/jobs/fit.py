"""The fit: from the items and interactions to a whole new model."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycbf.catalogue import Catalogue, Users
from pycbf.errors import CbfError
from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.histories import Histories
from pycbf.jobs.effort import Trial, draw_trials, least_effort
from pycbf.jobs.runs import recorded
from pycbf.layout import nearby_order
from pycbf.model import Model, Shortlists
from pycbf.models.options import StrategyOptions
from pycbf.models.signals import Signals, train
from pycbf.options import strategy_options
from pycbf.progress import SILENT, Advance, Progress
from pycbf.rankings import Rankings
from pycbf.spool import Spool, spooled
from pycbf.store.embeddings import StoredEmbeddings
from pycbf.store.reading import Sizes, one_row, read_items, read_users
from pycbf.store.registry import Recommender, lookup
from pycbf.store.signals import write_training
from pycbf.store.statements import Connection, job_transaction
from pycbf.store.writing import Writer, vacuum, writing
from pycbf.vectors import Vectors


@dataclass(frozen=True)
class FitReport:
    name: str
    items: int
    features: int
    users: int
    interactions: int
    like_threshold: float | None
    seconds: float


class _Counts(NamedTuple):
    users: int
    interactions: int
    likes: int


@recorded
def fit(connection: Connection, name: str, progress: Progress = SILENT) -> FitReport:
    """Compute first, holding no lock; then replace the model in one transaction."""
    started = time.perf_counter()
    recommender = lookup(connection, name)
    fields, options = parse_fields(recommender.fields), strategy_options(recommender.options)
    with ExitStack() as files:
        with job_transaction(connection) as cursor:
            with progress.step("Reading"):
                turn = one_row(cursor, recommender, "last_forgetting")[0]
                sizes = Sizes(*one_row(cursor, recommender, "sizes"))
                catalogue, columns = read_items(cursor, recommender, recommender.fields)
            with progress.step("Reading users"):
                threshold = one_row(cursor, recommender, "scale_threshold")[0] if recommender.rating_column else None
                users = files.enter_context(spooled(read_users(cursor, recommender, catalogue, threshold)))
        histories = files.enter_context(spooled(block.histories for block in users))
        counts = _Counts(*np.sum([(h.shape[0], len(h), (h.weights > 0).sum()) for h in histories], axis=0).tolist())
        _review(recommender, catalogue, counts, threshold, progress)

        cache = StoredEmbeddings(connection, recommender)
        encoder, vectors = Encoder.fit(
            fields, columns, keys=catalogue.keys, histories=histories, cache=cache, progress=progress
        )
        del columns
        model = Model(catalogue, vectors, options, _trained(vectors, histories, counts, options, progress))
        with progress.step("Neighbours", len(catalogue) * len(model.kinds)) as advance:
            neighbours = [model.neighbours(blended, sizes.neighbours, advance=advance) for blended in model.kinds]
            catalogue.slots[nearby_order(neighbours[0].rows, neighbours[0].scores)] = np.arange(len(catalogue))
            hubs = model.hubs()
        with progress.step("Shortlists", counts.users) as advance:
            shortlists = files.enter_context(spooled(_shortlists(model, users, sizes.shortlist, advance)))
            trials = [draw_trials(model, histories, blended) for blended in model.kinds]

        with ExitStack() as transaction:
            with progress.step("Publishing"):
                writer = transaction.enter_context(writing(connection, recommender))
                _publish_items(writer, encoder, model, neighbours, threshold)
                writer.tenants(catalogue, hubs)
                cache.prune(writer.cursor)
            with progress.step("Publishing users"):
                for block, ranked in zip(users, shortlists, strict=True):
                    writer.shortlists(catalogue, block, ranked, len(catalogue) - 1)
                _finish(writer, trials, turn)
    vacuum(connection, recommender)
    return FitReport(
        name,
        items=len(catalogue),
        features=vectors.sparse.shape[1] + vectors.dense.shape[1],
        users=counts.users,
        interactions=counts.interactions,
        like_threshold=recommender.options.get("like_threshold", threshold),
        seconds=round(time.perf_counter() - started, 2),
    )


def _trained(
    vectors: Vectors, histories: Spool[Histories], counts: _Counts, options: StrategyOptions, progress: Progress
) -> Signals | None:
    if not options.needs_training():
        return None
    if not counts.likes:
        progress.note(f"Strategy {options.strategy} has no likes to learn from, so content serves until the next fit.")
        return None
    return train(vectors, Histories.stacked(histories), options, progress)


def _shortlists(model: Model, users: Spool[Users], size: int, advance: Advance) -> Iterator[Shortlists]:
    first = 0
    for block in users:
        coefficients = model.signals.coefficients[first : first + len(block)] if model.signals else None
        yield model.shortlists(block, coefficients, size, advance, len(users))
        first += len(block)


def _publish_items(
    writer: Writer, encoder: Encoder, model: Model, neighbours: list[Rankings], threshold: float | None
) -> None:
    recommender, catalogue = writer.recommender, model.catalogue
    if lookup(writer.cursor.connection, name := recommender.name) != recommender:
        raise CbfError(f'recommender "{name}" was changed during the fit', f"Run it again: pycbf fit {name}")
    writer.run("clear")
    writer.run("write_state", {"last_slot": len(catalogue) - 1, "like_threshold": threshold})
    writer.encoder(encoder)
    writer.vectors(model, np.argsort(catalogue.slots))
    for blended, lists in zip(model.kinds, neighbours, strict=True):
        writer.neighbours(catalogue, blended, lists)
    if model.signals:
        write_training(writer.cursor, recommender, model.options, model.signals)


def _finish(writer: Writer, trials: list[list[Trial]], turn: int) -> None:
    """The steps that SQL takes from what is now stored. There are trials for content, and then for a blend."""
    writer.run("seed_likes", [None])
    writer.run("analyze")
    content, *blend = (least_effort(writer, some) for some in trials)
    writer.run("write_effort", [content, blend[0] if blend else None])
    writer.run("refresh", [None])
    writer.run("erase_forgotten", [turn])


def _review(
    recommender: Recommender, catalogue: Catalogue, counts: _Counts, threshold: float | None, progress: Progress
) -> None:
    """Refuse what cannot be fitted, and say what will surprise."""
    if not catalogue:
        raise CbfError(f"{recommender.items} has no items", f"Load some, then run: pycbf fit {recommender.name}")
    if recommender.rating_column and "like_threshold" not in recommender.options:
        if threshold is None:
            raise CbfError(
                f"{recommender.interactions} has no ratings yet, so there is no telling which are likes",
                f"Say so: SELECT cbf.alter_recommender('{recommender.name}', options => '{{\"like_threshold\": 4}}')",
            )
        progress.note(f"Ratings of {threshold:g} or more count as likes. The option like_threshold changes that.")
    if not counts.users:
        progress.note(f"{recommender.interactions} has no interactions yet. Each new one counts at once.")
    elif not counts.interactions:
        progress.note(f"No {recommender.item_column} in {recommender.interactions} is the key of an item.")
    elif not counts.likes:
        progress.note("No interaction counts as a like. Check the ratings and the options that weigh them.")
