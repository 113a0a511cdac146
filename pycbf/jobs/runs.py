"""Keeping the history of job runs, which cbf.runs and cbf.status show."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import psycopg
from psycopg.types.json import Jsonb

from pycbf.errors import CbfError
from pycbf.store.statements import Connection, statement, transaction

Arguments = ParamSpec("Arguments")
Report = TypeVar("Report")
Job = Callable[Concatenate[Connection, str, Arguments], Report]


def recorded(job: Job[Arguments, Report]) -> Job[Arguments, Report]:
    """Record each run of a job, under the job's name, with its report or its error."""

    @wraps(job)
    def run(connection: Connection, name: str, /, *more: Arguments.args, **named: Arguments.kwargs) -> Report:
        with failure_recorded(connection, name, job.__name__):
            report = job(connection, name, *more, **named)
        record_report(connection, name, job.__name__, report)
        return report

    return run


def record_report(connection: Connection, name: str, job: str, report: Any) -> None:
    figures = {key: value for key, value in asdict(report).items() if key not in ("name", "seconds")}
    _record(connection, name, [job, float(report.seconds), Jsonb(figures), None])


@contextmanager
def failure_recorded(connection: Connection, name: str, job: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except Exception as error:
        # The connection or the recommender may be what is missing, and the first error is the one to tell.
        with suppress(psycopg.Error):
            _record(connection, name, [job, round(time.perf_counter() - started, 2), None, summary(error)])
        raise


def summary(error: Exception) -> str:
    """What may be stored of an error. A library's own text, or a server's detail, could hold a secret or a user."""
    if isinstance(error, CbfError):
        return error.message
    return (isinstance(error, psycopg.Error) and error.diag.message_primary) or type(error).__name__


def _record(connection: Connection, name: str, values: list[Any]) -> None:
    with transaction(connection) as cursor:
        cursor.execute(statement("record_run", model=f"cbf_{name}"), values)
