"""Commands that measure and improve a recommender: evaluate and tune."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from pycbf.cli.options import Dsn, Json, Name, Quiet, comma_list, database
from pycbf.cli.output import print_json, print_table

Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The same seed draws the same split.")]


class Split(StrEnum):
    time = "time"
    random = "random"


def evaluate(
    name: Name,
    strategies: Annotated[
        str | None, typer.Option("--strategy", metavar="NAME,...", help="Default: the recommender's own.")
    ] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="The length of a list.")] = 10,
    split: Annotated[Split | None, typer.Option(help="Default: by time, where there is a time column.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots.")] = None,
    seed: Seed = 0,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Measure quality on held-out likes, beside recent popularity.

    The figures also go to cbf.evaluations. What is served does not change.

    \b
    Examples:
      pycbf evaluate films
      pycbf evaluate films --strategy content,collaborative,weighted --report films.html
    """
    with database(dsn, quiet) as db:
        by_time = None if split is None else split is Split.time
        chosen: Any = comma_list(strategies) or ()
        result = db.recommender(name).evaluate(strategies=chosen, k=k, by_time=by_time, seed=seed, report=report)
    if as_json:
        print_json({"verdict": result.verdict, "figures": result.records()})
        return
    rows = [
        {"split": outcome.split, "strategy": scored.strategy}
        | {metric: estimate.value for metric, estimate in scored.metrics.items()}
        | {"ndcg 95%": f"{scored.metrics['ndcg'].low:.3f} to {scored.metrics['ndcg'].high:.3f}"}
        for outcome in result.outcomes
        for scored in outcome.results
    ]
    print_table(rows, list(rows[0]))
    print(f"\n{result.verdict}")


def tune(
    name: Name,
    apply: Annotated[bool, typer.Option("--apply", help="Store the winner and fit it.")] = False,
    budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="How long to search.")] = None,
    seed: Seed = 0,
    dsn: Dsn = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Search for the best strategy, blend and field weights.

    \b
    Examples:
      pycbf tune films
      pycbf tune films --apply --budget 60
    """
    with database(dsn, quiet) as db:
        tuned = db.recommender(name).tune(apply=apply, budget=budget, seed=seed)
        if not tuned.tuning.finished:
            db.progress.note("The budget ended the search. A larger --budget may find more.")
        if not apply:
            db.progress.note(f"Nothing was changed. To serve the winner: pycbf tune {name} --apply")
    tuning = tuned.tuning
    if as_json:
        figures = {"before": tuning.before, "after": tuning.after, "strategies": tuning.strategies}
        print_json(
            {"verdict": tuning.verdict, **figures, "fields": tuned.fields, "options": tuned.options, "applied": apply}
        )
        return
    rows = [{"strategy": strategy, "ndcg": estimate.value} for strategy, estimate in tuning.strategies.items()]
    print_table(rows, ["strategy", "ndcg"])
    print(f"\nfields: {json.dumps(tuned.fields)}\noptions: {json.dumps(tuned.options)}\n\n{tuning.verdict}")
