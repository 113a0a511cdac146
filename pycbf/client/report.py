"""Writes an evaluation's web page, with the items' titles."""

from pathlib import Path

from pycbf.client.reasons import title_column, titles
from pycbf.client.recommender import Recommender
from pycbf.errors import CbfError
from pycbf.evaluation import html_report
from pycbf.jobs.evaluate import Evaluated


def write_report(recommender: Recommender, done: Evaluated, path: Path) -> None:
    samples = [sample for outcome in done.evaluation.outcomes for sample in outcome.samples]
    keys = {row: str(done.keys[row]) for sample in samples for row in (*sample.liked, *sample.listed)}
    names = titles(recommender, keys.values(), title_column(recommender))
    page = html_report(done.evaluation, recommender.name, lambda row: names.get(keys[row], keys[row]))
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise CbfError(
            f"could not write {path}: {error.strerror}", "Check its folder. The figures are in cbf.evaluations."
        ) from None
