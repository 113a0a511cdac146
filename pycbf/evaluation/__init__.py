"""Offline evaluation and tuning. Nothing here touches a database."""

from pycbf.evaluation.report import html_report
from pycbf.evaluation.scores import Encode, Evaluation, evaluate
from pycbf.evaluation.splits import Lifetimes
from pycbf.evaluation.tuning import BUDGET, Tuning, tune

__all__ = ["BUDGET", "Encode", "Evaluation", "Lifetimes", "Tuning", "evaluate", "html_report", "tune"]
