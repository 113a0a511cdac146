"""One recommender: its jobs, and a method for each of its SQL functions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from psycopg.sql import SQL, Identifier, Literal, Placeholder

from pycbf.client import tables
from pycbf.client.arguments import Id, Ids, Rules, as_array, encode
from pycbf.client.rows import Rows
from pycbf.client.session import Session
from pycbf.store import registry
from pycbf.store.statements import Connection, statement

if TYPE_CHECKING:
    from pycbf.evaluation import Evaluation
    from pycbf.jobs.evaluate import Tuned
    from pycbf.jobs.export import ExportReport
    from pycbf.jobs.fit import FitReport
    from pycbf.jobs.refresh import RefreshReport
    from pycbf.jobs.sync import SyncReport
    from pycbf.models.options import Strategy


class Recommender:
    """Made by `Database.create` and `Database.recommender`. `definition` is its row in the registry."""

    def __init__(self, session: Session, name: str) -> None:
        self._session = session
        self.name = name
        self.definition = self._look_up()

    def __repr__(self) -> str:
        return f"<Recommender {self.name}>"

    def fit(self, *, scheduler: str | None = None) -> "FitReport":
        """Compute the model, and replace the old one at a stroke. `scheduler` is a Dask cluster's address."""
        from pycbf.jobs.fit import fit

        with self._job(scheduler) as connection:
            report = fit(connection, self.name, progress=self._session.progress)
        self.definition = self._look_up()
        return report

    def refresh(self, *, scheduler: str | None = None) -> "RefreshReport":
        """Bring profiles, popularity and shortlists up to date with the interactions."""
        from pycbf.jobs.refresh import refresh

        with self._job(scheduler) as connection:
            return refresh(connection, self.name, progress=self._session.progress)

    def sync(self) -> "SyncReport":
        """Take in new, edited and deleted items, without a fit."""
        from pycbf.jobs.sync import sync

        with self._session.job() as connection:
            return sync(connection, self.name, progress=self._session.progress)

    def status(self) -> dict[str, Any]:
        """Its row of `cbf.status`."""
        self.definition = self._look_up()
        return self._session.rows(statement(tables.SQL / "status.sql"), [self.name], prepare=False)[0]

    def forget(self, user_id: Id) -> None:
        """Erase all that is stored about a user. Deleting their interactions is up to you."""
        with self._session.job():
            self._session.rows(self.definition.statement(tables.SQL / "forget.sql"), as_array([user_id]))

    def evaluate(
        self,
        *,
        strategies: "Sequence[Strategy]" = (),
        k: int = 10,
        by_time: bool | None = None,
        seed: int = 0,
        report: str | Path | None = None,
    ) -> "Evaluation":
        """Measure strategies, by default the recommender's own, on held-out likes. `report` is a web page to write."""
        from pycbf.client.report import write_report
        from pycbf.jobs.evaluate import evaluate

        with self._session.job() as connection:
            done = evaluate(
                connection,
                self.name,
                strategies=strategies,
                k=k,
                by_time=by_time,
                seed=seed,
                progress=self._session.progress,
            )
        if report is not None:
            write_report(self, done, Path(report))
        return done.evaluation

    def tune(self, *, apply: bool = False, budget: float | None = None, seed: int = 0) -> "Tuned":
        """Search for the best fields and options for `budget` seconds. With `apply`, store them and fit."""
        from pycbf.jobs.evaluate import tune

        with self._session.job() as connection:
            tuned = tune(connection, self.name, apply=apply, budget=budget, seed=seed, progress=self._session.progress)
        self.definition = self._look_up()
        return tuned

    def export(
        self,
        *,
        into: str | None = None,
        to: str | Path | None = None,
        users: str | None = None,
        k: int = 10,
        columns: Sequence[str] = (),
        replace: bool = False,
        connections: int = 1,
        scheduler: str | None = None,
        **rules: Unpack[Rules],
    ) -> "ExportReport":
        """`recommend` for every user with a history, or for those of the query `users`, into a table or a file."""
        from pycbf.jobs.export import export

        with self._job(scheduler) as connection:
            return export(
                connection,
                self.name,
                into=into,
                to=None if to is None else Path(to),
                users=users,
                columns=columns,
                replace=replace,
                arguments=encode({"k": k, **rules}),
                connections=connections,
                progress=self._session.progress,
            )

    def alter(self, *, fields: Mapping[str, Any] | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Change fields or options, as `cbf.alter_recommender` does."""
        self._manage("alter_recommender", fields=fields, options=options)
        self.definition = self._look_up()

    def drop(self) -> None:
        """Remove the recommender. The application's tables stay."""
        self._manage("drop_recommender")

    def recommend(
        self, user_id: Id | None, k: int = 10, *, columns: Sequence[str] = (), **rules: Unpack[Rules]
    ) -> Rows:
        """The user's best unseen items: rank, item_id, score, source, and any `columns` of the items."""
        return self._with_columns(self._call("recommend", user_id, k=k, **rules), columns)

    def similar_items(self, item_id: Id, k: int = 10, *, columns: Sequence[str] = (), **rules: Unpack[Rules]) -> Rows:
        """The items most like this one, in the form of `recommend`."""
        return self._with_columns(self._call("similar_items", item_id, k=k, **rules), columns)

    def recommend_for(
        self,
        liked: Ids | None = None,
        disliked: Ids | None = None,
        features: Sequence[str] | None = None,
        k: int = 10,
        *,
        columns: Sequence[str] = (),
        **rules: Unpack[Rules],
    ) -> Rows:
        """`recommend` for a visitor known only by some items, or by features such as "genres=Comedy"."""
        rows = self._call("recommend_for", liked=liked, disliked=disliked, features=features, k=k, **rules)
        return self._with_columns(rows, columns)

    def audience(self, item_id: Id, k: int = 10) -> Rows:
        """Who would like this item and has not seen it: rank, user_id, score."""
        return self._call("audience", item_id, k=k)

    def explain(self, user_id: Id, item_id: Id, *, strategy: str | None = None) -> Rows:
        """What makes up the item's score for this user: kind, reason, contribution."""
        return self._call("explain", user_id, item_id, strategy=strategy)

    def taste(self, user_id: Id, k: int = 10, *, tenant: Id | None = None) -> Rows:
        """The heaviest features of the user's profile: feature, weight."""
        return self._call("taste", user_id, k=k, tenant=tenant)

    def item_features(self, item_id: Id, k: int = 10) -> Rows:
        """The item's heaviest features: feature, weight."""
        return self._call("item_features", item_id, k=k)

    def items(self, ids: Ids, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Some columns of these items, by the text of each id. Unknown ids are left out."""
        query = statement(
            tables.SQL / "items.sql",
            items=SQL(self.definition.items),
            key=self.definition.item_key,
            id="cbf item id",
            columns=SQL(", ").join(Identifier("i", name) for name in columns),
            ids=Literal(as_array(ids)),  # beside parameters, a % in a column's name would be a placeholder
        )
        rows = self._session.rows(query, prepare=False)  # the table may be retyped
        return {row.pop("cbf item id"): row for row in rows}

    def items_table(self) -> tables.Table:
        """The table of items, with the columns that it has now."""
        return tables.Table(self._session, self.definition.items)

    @contextmanager
    def _job(self, scheduler: str | None) -> Iterator[Connection]:
        from pycbf.workers import scheduled

        with scheduled(scheduler), self._session.job() as connection:
            yield connection

    def _with_columns(self, rows: Rows, columns: Sequence[str]) -> Rows:
        if not columns:
            return rows
        columns = [columns] if isinstance(columns, str) else columns
        labels = {name: f"item.{name}" if name in rows.columns else name for name in columns}
        items = self.items(rows.column("item_id"), columns)
        for row in rows:
            item = items.get(str(row["item_id"]), {})
            row.update({label: item.get(name) for name, label in labels.items()})
        return Rows(rows, [*rows.columns, *labels.values()])

    def _call(self, function: str, *ids: Id | None, **arguments: Any) -> Rows:
        named = encode(arguments)
        key_types = self.definition.item_type, self.definition.user_type
        query = _call_text(self.name, function, len(ids), tuple(named), key_types)
        return self._session.rows(query, [*as_array(ids), *named.values()])

    def _manage(self, function: str, **arguments: Any) -> None:
        named = encode(arguments)
        with self._session.job():
            self._session.rows(_call_text("cbf", function, 1, tuple(named)), [self.name, *named.values()])

    def _look_up(self) -> registry.Recommender:
        with self._session.job() as connection:
            return registry.lookup(connection, self.name)


@lru_cache(maxsize=256)
def _call_text(
    schema: str, function: str, positional: int, names: tuple[str, ...], key_types: tuple[str, ...] = ()
) -> bytes:
    """A function call. `key_types` sets it apart from a statement prepared for a dropped namesake."""
    arguments = [Placeholder()] * positional + [SQL("{} => %s").format(Identifier(name)) for name in names]
    call = SQL("SELECT * FROM {}({})").format(Identifier(schema, function), SQL(", ").join(arguments))
    return call.as_bytes() + f" -- {key_types}".encode()
