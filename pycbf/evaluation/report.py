"""An evaluation as one web page that needs nothing else."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from pycbf.evaluation.metrics import METRICS
from pycbf.evaluation.scores import BASELINE, Evaluation


def html_report(evaluation: Evaluation, title: str, item_label: Callable[[int], str]) -> str:
    """The page. `item_label` names the item in a row; users are not named, so the page can be passed on."""
    templates = Environment(loader=PackageLoader("pycbf.evaluation", "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("report.html").render(
        evaluation=evaluation, title=title, label=item_label, metrics=METRICS, baseline=BASELINE
    )
