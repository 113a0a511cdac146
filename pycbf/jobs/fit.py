"""The fit: from the items and interactions to a whole new model."""

import time
from dataclasses import dataclass

import numpy as np

from pycbf.catalogue import Catalogue, Users
from pycbf.errors import CbfError
from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.jobs.effort import draw_trials, least_effort
from pycbf.jobs.runs import recorded
from pycbf.layout import nearby_order
from pycbf.model import Model
from pycbf.models.options import StrategyOptions
from pycbf.models.signals import Signals, train
from pycbf.options import strategy_options
from pycbf.progress import SILENT, Progress
from pycbf.store.embeddings import StoredEmbeddings
from pycbf.store.reading import Sizes, one_row, read_items, read_users
from pycbf.store.registry import Recommender, lookup
from pycbf.store.signals import write_training
from pycbf.store.statements import Connection, job_transaction
from pycbf.store.writing import vacuum, writing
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


@recorded
def fit(connection: Connection, name: str, progress: Progress = SILENT) -> FitReport:
    """Compute first, holding no lock; then replace the model in one transaction."""
    started = time.perf_counter()
    recommender = lookup(connection, name)
    fields, options = parse_fields(recommender.fields), strategy_options(recommender.options)
    with progress.step("Reading"), job_transaction(connection) as cursor:
        turn = one_row(cursor, recommender, "last_forgetting")[0]
        sizes = Sizes(*one_row(cursor, recommender, "sizes"))
        threshold = one_row(cursor, recommender, "scale_threshold")[0] if recommender.rating_column else None
        catalogue, columns = read_items(cursor, recommender, recommender.fields)
        users = read_users(cursor, recommender, catalogue, threshold)
    _review(recommender, catalogue, users, threshold, progress)

    cache = StoredEmbeddings(connection, recommender)
    encoder, vectors = Encoder.fit(
        fields, columns, keys=catalogue.keys, histories=users.histories, cache=cache, progress=progress
    )
    del columns
    model = Model(catalogue, vectors, options, _trained(vectors, users, options, progress))
    with progress.step("Neighbours", len(catalogue) * len(model.kinds)) as advance:
        neighbours = [model.neighbours(blended, sizes.neighbours, advance=advance) for blended in model.kinds]
        order = nearby_order(neighbours[0].rows, neighbours[0].scores)
        catalogue.slots[order] = np.arange(len(order))
    with progress.step("Shortlists", len(users)) as advance:
        shortlists = model.shortlists(
            users, model.signals.coefficients if model.signals else None, sizes.shortlist, advance
        )
        trials = [draw_trials(model, users, blended) for blended in model.kinds]
        hubs = model.hubs(users)

    with progress.step("Publishing"), writing(connection, recommender) as writer:
        if lookup(connection, name) != recommender:
            raise CbfError(f'recommender "{name}" was changed during the fit', f"Run it again: pycbf fit {name}")
        last_slot = len(catalogue) - 1
        writer.run("clear")
        writer.run("write_state", {"last_slot": last_slot, "like_threshold": threshold})
        writer.encoder(encoder)
        writer.vectors(model, order)
        for blended, lists in zip(model.kinds, neighbours, strict=True):
            writer.neighbours(catalogue, np.arange(len(catalogue)), blended, lists)
        writer.tenants(catalogue, hubs)
        writer.shortlists(catalogue, users, shortlists, last_slot)
        if model.signals:
            write_training(writer.cursor, recommender, options, model.signals)
        writer.run("seed_likes")
        cache.prune(writer.cursor)
        writer.run("analyze")
        efforts = [least_effort(writer, some) for some in trials]
        writer.run("write_effort", [efforts[0], efforts[1] if model.blends else None])
        writer.run("refresh")
        writer.run("erase_forgotten", [turn])
    vacuum(connection, recommender)
    return FitReport(
        name,
        items=len(catalogue),
        features=vectors.sparse.shape[1] + vectors.dense.shape[1],
        users=len(users),
        interactions=len(users.histories),
        like_threshold=recommender.options.get("like_threshold", threshold),
        seconds=round(time.perf_counter() - started, 2),
    )


def _trained(vectors: Vectors, users: Users, options: StrategyOptions, progress: Progress) -> Signals | None:
    if not options.needs_training():
        return None
    if not (users.histories.weights > 0).any():
        progress.note(f"Strategy {options.strategy} has no likes to learn from, so content serves until the next fit.")
        return None
    return train(vectors, users.histories, options, progress)


def _review(
    recommender: Recommender, catalogue: Catalogue, users: Users, threshold: float | None, progress: Progress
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
    if not users:
        progress.note(f"{recommender.interactions} has no interactions yet. Each new one counts at once.")
    elif not users.histories:
        progress.note(f"No {recommender.item_column} in {recommender.interactions} is the key of an item.")
    elif not (users.histories.weights > 0).any():
        progress.note("No interaction counts as a like. Check the ratings and the options that weigh them.")
