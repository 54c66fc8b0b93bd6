"""The Python client. Each method sends the public SQL of its name."""

import json
import os
import re
import secrets
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self

import dill
import pandas as pd
import psycopg2.extensions

from ..errors import UserError, feature_not_supported, undefined_table
from ..modules.exchange.bundle import Bundle
from ..modules.exchange.description import Description
from ..ports.postgres.bridge import TableName, sql
from . import model_files
from .common.connection import explained
from .common.progress import say
from .loading import duck, tables
from .session import EXACT_FLOATS, Session, address, jsonable

Source = str | pd.DataFrame
Names = str | Iterable[str] | None

_QUERY = re.compile(r"\s*(--|/\*|(select|with|values|table)[\s(*])", re.IGNORECASE)
_POSITION = "pgfit position"
_NUMERIC_AS_FLOAT = psycopg2.extensions.new_type(
    psycopg2.extensions.DECIMAL.values, "NUMERIC", lambda text, _: None if text is None else float(text)
)


class KerasModel(Protocol):
    """What the client needs of a `keras.Model`, without importing Keras."""

    def to_json(self) -> str: ...

    def save(self, filepath: str, /) -> object: ...


@dataclass(frozen=True)
class Fitted:
    """The row that `fit` and `tune` return."""

    model: str
    version: int
    task: str
    training_rows: int
    metrics: dict[str, float]
    seconds: float


@explained()
def connect(dsn: str | None = None, *, progress: bool | None = None) -> "Connection":
    """Connects to `dsn`, else to the server of libpq's variables, else to the embedded one.

    `progress` shows a bar: by default in a terminal or a notebook, and always if True. False silences notices too.
    """
    return Connection(Session(address(dsn), progress))


class Connection:
    """A connection to a database that has pgfit. Every call commits.

    A source is a table's name, a query or a data frame; further keywords are the options.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        psycopg2.extensions.register_type(_NUMERIC_AS_FLOAT, session.connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    @explained()
    def fit(
        self,
        model: str,
        source: Source,
        target: str | None = None,
        *,
        features: Names = None,
        exclude_columns: Names = None,
        task: str | None = None,
        architecture: KerasModel | Iterable[int] | str | None = None,
        compile_params: str | None = None,
        fit_params: str | None = None,
        validation: Source | None = None,
        **options: Any,
    ) -> Fitted:
        """Trains a new version. Of a Keras model only the architecture is sent; `import_model` takes its weights."""
        if architecture is not None and not isinstance(architecture, str):
            architecture = (
                architecture.to_json() if hasattr(architecture, "to_json") else str([*map(int, architecture)])
            )
        named = {"task": task, "architecture": architecture, "compile_params": compile_params, "fit_params": fit_params}
        return self._train("fit", model, source, target, features, exclude_columns, validation, options, **named)

    @explained()
    def fit_forecast(
        self,
        model: str,
        source: Source,
        target: str,
        time_column: str,
        horizon: int,
        series: Names = None,
        **options: Any,
    ) -> Fitted:
        """Trains one forecaster over all series, which the columns in `series` tell apart."""
        named = {"model": model, "target": target, "time_column": time_column, "series": _names(series) or None}
        with self._source(source) as rows:
            row = self._session.call(
                "fit_forecast", source=rows, horizon=int(horizon), options=options or None, **named
            )
            return Fitted(*row.fetchall()[0])

    @explained()
    def forecast(
        self, model: str, source: Source, future: Source | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """Returns the rows of `forecast`, followed by a column for each part of the key."""
        level = None if level is None else float(level)
        with self._source(source) as rows, nullcontext() if future is None else self._source(future) as coming:
            found = _frame(self._session.call("forecast", model=model, source=rows, future=coming, level=level))
        keys = pd.DataFrame(list(found["series"]))
        return found.join(keys[[name for name in keys if name not in found]])

    @explained()
    def fit_future(
        self, model: str, source: Source, events: str, outcome: str, horizon: str | timedelta, **options: Any
    ) -> Fitted:
        """Learns what `outcome`, an SQL aggregate of a row's `events`, will be within the horizon."""
        named = {"model": model, "events": events, "outcome": outcome, "horizon": horizon, "options": options or None}
        with self._source(source) as rows:
            return Fitted(*self._session.call("fit_future", source=rows, **named).fetchall()[0])

    @explained()
    def feature_query(self, model: str, source: str | None = None) -> str:
        """Returns the SQL that computes the related features, for a table's name or a query."""
        with nullcontext() if source is None else self._source(source) as rows:
            return str(self._session.value("feature_query", model=model, source=rows))

    @explained()
    def tune(
        self,
        model: str,
        source: Source,
        target: str,
        *,
        space: Mapping[str, Any] | None = None,
        strategy: str | None = None,
        trials: int | None = None,
        features: Names = None,
        exclude_columns: Names = None,
        task: str | None = None,
        validation: Source | None = None,
        **options: Any,
    ) -> Fitted:
        """Searches for good settings, and stores the best trial as a new version."""
        named = {"space": space, "strategy": strategy, "trials": trials, "task": task}
        return self._train("tune", model, source, target, features, exclude_columns, validation, options, **named)

    @explained()
    def predict(self, model: str, source: Source, *, keep: Names = None, **options: Any) -> pd.DataFrame:
        """Returns the columns of `predict_table`. For a data frame they come in its order, with its index."""
        kept = _names(keep)
        if isinstance(source, pd.DataFrame):
            kept = [_POSITION, *(kept or ())]
        with self._source(source, numbered=True) as rows, self._temporary("predictions") as output:
            self._session.call("predict_table", model=model, source=rows, output=output, keep=kept, options=options)
            scored = self.query(f"{EXACT_FLOATS} SELECT * FROM {output}")
        if isinstance(source, str):
            return scored
        return scored.sort_values(_POSITION).drop(columns=_POSITION).set_axis(source.index)

    @explained()
    def predict_rows(self, model: str, source: Source, key: str | None = None) -> pd.DataFrame:
        """Returns the rows of `predict_rows`. Only a data frame is written, to a temporary table."""
        with self._source(source) as rows:
            return _frame(self._session.call("predict_rows", model=model, source=rows, key=key))

    @explained()
    def predict_proba(self, model: str, source: Source) -> pd.DataFrame:
        """Returns a column of probabilities for each class, and a row for each row of the source."""
        with self._source(source, numbered=True) as rows:
            item = rows if rows.lstrip().startswith("(") else TableName.parse(rows).sql.text
            order = f"ORDER BY {sql.name(_POSITION).text}" if isinstance(source, pd.DataFrame) else ""
            if self._session.relay:
                found = self._session.compute("probabilities", model=model, source=rows, order=order and _POSITION)
                # The classes come in the order of the keys of a jsonb.
                found = [dict(sorted(row.items(), key=lambda own: (len(own[0].encode()), own[0]))) for row in found]
            else:
                query = f"SELECT {self._session.schema}.predict_proba(%s, source.*) FROM {item.replace('%', '%%')}"
                found = [row[0] for row in self._session.run(f"{query} AS source {order}", [model])]
        return pd.DataFrame(found, index=source.index if isinstance(source, pd.DataFrame) else None)

    @explained()
    def evaluate(self, model: str, source: Source) -> dict[str, float]:
        with self._source(source) as rows:
            return dict(self._session.call("evaluate", model=model, source=rows).fetchall())

    @explained()
    def drift(self, model: str, source: Source) -> pd.DataFrame:
        """Compares each feature with the rows of the fit. The row that has no feature is about the prediction."""
        return self._table("drift", model, source)

    @explained()
    def thresholds(self, model: str, source: Source) -> pd.DataFrame:
        return self._table("thresholds", model, source)

    @explained()
    def set_threshold(self, model: str, threshold: float) -> int:
        """Adds and deploys a version with the same weights. Returns its number."""
        return int(self._session.value("set_threshold", model=model, threshold=float(threshold)))

    @explained()
    def create_study(
        self,
        study: str,
        space: Mapping[str, Any],
        *,
        strategy: str | None = None,
        direction: str | None = None,
        **options: Any,
    ) -> None:
        self._session.call(
            "create_study", study=study, space=space, strategy=strategy, direction=direction, options=options
        )

    @explained()
    def ask(self, study: str, n: int | None = None) -> list[tuple[int, dict[str, Any]]]:
        """Returns pairs of a trial's number and the configuration to measure."""
        return self._session.call("ask", study=study, n=n).fetchall()

    @explained()
    def tell(self, study: str, trial: int, value: float | None = None, *, error: str | None = None) -> None:
        value = None if value is None else float(value)
        self._session.call("tell", study=study, trial=int(trial), value=value, error=error)

    @explained()
    def import_model(
        self,
        model: str,
        source: KerasModel | str | os.PathLike[str],
        *,
        features: Names = None,
        target: str | None = None,
        labels: Iterable[object] | None = None,
        task: str | None = None,
        scale: float | None = None,
        offset: float | None = None,
        image_size: int | None = None,
        deploy: bool = True,
    ) -> int:
        """Stores a Keras model, or a .keras, .h5 or .pgfit file, as a new version. Returns the version's number."""
        description = Description(
            features=_names(features),
            target=target,
            labels=_names(labels),
            task=task,
            scale=scale,
            offset=offset,
            image_size=image_size,
        )
        with TemporaryDirectory() as folder:
            if not isinstance(source, str | os.PathLike):
                source.save(saved := os.path.join(folder, "model.keras"))
                source = saved
            data = model_files.without(model_files.read(Path(source), description), "onnx").pack()
        return self._import(model, data, deploy=deploy)

    @explained()
    def pull(
        self,
        source: str | os.PathLike[str],
        model: str | None = None,
        *,
        revision: str | None = None,
        deploy: bool = True,
    ) -> int:
        """Stores a pretrained encoder, from the Hugging Face hub or a folder. Returns the version's number."""
        from . import hub

        name = hub.default_name(source) if model is None else model
        bundle = hub.pulled(source, revision, self._session.progress)
        if self._session.progress is not False:
            say(hub.description(bundle.facts))
        return self._import(name, bundle.pack(), deploy=deploy)

    def _import(self, model: str, data: bytes, *, deploy: bool) -> int:
        # In the text of a statement, the bundle would go into the server's log if the call failed.
        with self._temporary("bundle") as table:
            self._write(table, tables.single_bytea("bundle", data))
            query = f"SELECT {self._session.schema}.import_model(%s, (SELECT bundle FROM {table}), %s)"
            return int(self._session.run(query, [model, deploy], computes=True).fetchall()[0][0])

    @explained()
    def export_model(self, model: str, path: str | os.PathLike[str]) -> None:
        """Writes a version as .keras, .onnx or .pgfit, each with the feature encoding."""
        write = model_files.writer(Path(path))
        with model_files.replacing(Path(path)) as temporary:
            write(Bundle.unpack(bytes(self._session.value("export_model", model=model))), temporary)

    @explained()
    def report(self, model: str, source: Source | None = None) -> str:
        """Returns one self-contained HTML page."""
        with nullcontext() if source is None else self._source(source) as rows:
            return str(self._session.value("report", model=model, source=rows))

    @explained()
    def deploy(self, model: str, version: int) -> None:
        self._session.call("deploy", model=model, version=int(version))

    @explained()
    def drop_model(self, model: str, *, if_exists: bool = False) -> None:
        self._session.call("drop_model", model=model, if_exists=if_exists)

    @explained()
    def submit(self, function: str, /, **arguments: Any) -> int:
        """Queues a call of a SQL function for a worker, and returns the job's number."""
        query, given = f"SELECT {self._session.schema}.submit(%s, %s)", json.dumps(arguments, default=jsonable)
        return int(self._session.run(query, [function, given]).fetchall()[0][0])

    @explained()
    def cancel_job(self, job: int) -> bool:
        """Tells whether the job had not ended yet."""
        return bool(self._session.run(f"SELECT {self._session.schema}.cancel_job(%s)", [int(job)]).fetchall()[0][0])

    def jobs(self) -> pd.DataFrame:
        return self._view("jobs", "job", None, "job")

    def models(self) -> pd.DataFrame:
        return self._view("models", "model", None, "model")

    def model_versions(self, model: str | None = None) -> pd.DataFrame:
        return self._view("model_versions", "model", model, "model, version")

    def training_log(self, model: str | None = None) -> pd.DataFrame:
        return self._view("training_log", "model", model, "model, version, epoch")

    def studies(self) -> pd.DataFrame:
        return self._view("studies", "study", None, "study")

    def trials(self, study: str | None = None) -> pd.DataFrame:
        return self._view("trials", "study", study, "study, trial")

    @explained()
    def register_function(
        self, function: Callable[..., Any], *, name: str | None = None, object_table: str = "custom_functions"
    ) -> None:
        """Stores a loss or a metric of `y_true` and `y_pred`, for `fit(..., object_table=...)`. For superusers."""
        name = name or function.__name__
        if isinstance(function, types.FunctionType):
            # dill stores only the name of a function that it can import, and the server may lack its module.
            original = function
            function = types.FunctionType(
                original.__code__, original.__globals__, name, original.__defaults__, original.__closure__
            )
            function.__module__, function.__kwdefaults__ = "__main__", original.__kwdefaults__
        pickled = dill.dumps(function, recurse=True)
        self._session.call("load_custom_function", object_table=object_table, object=pickled, name=name)

    @explained()
    def load(self, frame: pd.DataFrame, table: str, *, if_exists: tables.IfExists = "error") -> int:
        """Copies a data frame, without its index, into a table. Returns the number of rows."""
        with duck.workspace() as space:
            return self._write(table, duck.read_frame(space, frame), if_exists)

    @explained()
    def query(self, statement: str, values: Iterable[Any] | Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Runs any SQL, with psycopg2's placeholders."""
        return _frame(self._session.run(statement, values))

    def _train(
        self,
        function: str,
        model: str,
        source: Source,
        target: str | None,
        features: Names,
        excluded: Names,
        validation: Source | None,
        options: Mapping[str, Any],
        **named: object,
    ) -> Fitted:
        named["target"] = psycopg2.extensions.AsIs("NULL") if target is None else target
        named |= {"model": model, "features": _names(features), "exclude_columns": _names(excluded)}
        with self._source(source) as rows, nullcontext() if validation is None else self._source(validation) as held:
            named |= {"source": rows, "validation": held}
            return Fitted(*self._session.call(function, options=options or None, **named).fetchall()[0])

    def _table(self, function: str, model: str, source: Source) -> pd.DataFrame:
        with self._source(source) as rows:
            return _frame(self._session.call(function, model=model, source=rows))

    def _write(self, table: str, content: tables.CopyData, if_exists: tables.IfExists = "error") -> int:
        cursor = self._session.connection.cursor()
        return tables.write(cursor, TableName.parse(table), content, if_exists, progress=self._session.progress)

    def _view(self, view: str, key: str, name: str | None, order: str) -> pd.DataFrame:
        where = "" if name is None else f"WHERE {key} = %(name)s"
        return self.query(
            f"{EXACT_FLOATS} SELECT * FROM {self._session.schema}.{view} {where} ORDER BY {order}", {"name": name}
        )

    @contextmanager
    def _source(self, source: Source, *, numbered: bool = False) -> Iterator[str]:
        """Gives the text that SQL takes as a source."""
        if isinstance(source, str):
            yield f"({source.rstrip().rstrip(';')}\n)" if _QUERY.match(source) else source
            return
        if not isinstance(source, pd.DataFrame):
            raise TypeError(f"a source is a table's name, a query or a DataFrame, not {type(source).__name__}")
        with self._temporary("data_frame") as table:
            self.load(source.assign(**{_POSITION: range(len(source))}) if numbered else source, table)
            yield table

    @contextmanager
    def _temporary(self, stem: str) -> Iterator[str]:
        # Through a pool, another client's table may be in the same session.
        name = f"{stem}_{secrets.token_hex(4)}"
        table = f"pg_temp.{name}"
        try:
            yield table
        except UserError as error:
            if error.sqlstate != undefined_table or name not in error.message:
                raise
            raise feature_not_supported(
                "this call cannot go through a connection pool in transaction mode",
                detail="It needs a temporary table, which the pool has left in another session.",
                hint="Connect to the server itself, or to a pool in session mode.",
            ) from None
        finally:
            if not self._session.connection.closed:
                self._session.run(f"SET LOCAL client_min_messages = error; DROP TABLE IF EXISTS {table}")


def _frame(cursor: psycopg2.extensions.cursor) -> pd.DataFrame:
    if cursor.description is None:
        return pd.DataFrame()
    return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])


def _names(names: Iterable[object] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else [str(name) for name in names]
