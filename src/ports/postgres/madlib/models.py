"""A trained model's tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ....errors import UserError, data_error, undefined_object
from ..bridge import Database, Sql
from ..tables.relations import Relation
from . import changes, tables
from .summaries import Variables
from .tables import Cell


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """One model, as read from a model table and its companions."""

    table: Sql
    architecture: str
    weights: bytes
    variables: Variables
    compile_params: str
    object_table: str | None

    @classmethod
    def read(cls, db: Database, argument: str, text: str | None, mst_key: int | None) -> "StoredModel":
        table = tables.existing(db, argument, text)
        summary = tables.existing(db, argument, text, "_summary")
        if bool(table.find("mst_key")) != (mst_key is not None):
            held, hint = ("several models", "Choose one with") if mst_key is None else ("one model", "Leave out")
            raise UserError(f"{table.shown} holds {held}", hint=f'{hint} "mst_key".')
        key = None if mst_key is None else ("mst_key", mst_key)
        facts = summary if key is None else tables.existing(db, argument, text, "_info")
        tables.check_columns(summary, ["model_arch_table"])
        model = tables.read(db, table, {"model_weights": "bytea", "model_arch": "text"}, key)
        row = tables.read(db, facts, {"model_id": "int4", "compile_params": "text", "metrics_type": "text[]"}, key)
        if model is None or row is None:
            raise undefined_object(f"{table.shown} has no mst_key {mst_key}", hint=f"{facts.shown} lists the keys.")
        if not model["model_weights"] or not model["model_arch"]:
            raise data_error(f"{table.shown} holds no weights or no architecture", hint="Train the model again.")
        objects = tables.read(db, summary, {"object_table": "text"}) if summary.find("object_table") else None
        return cls(
            table=table.sql,
            architecture=model["model_arch"],
            weights=model["model_weights"],
            variables=Variables.read(db, summary),
            compile_params=row["compile_params"],
            object_table=objects["object_table"] if objects else None,
        )


class ModelTables:
    """Where a model and its summary will go. To `replace` them they must exist, and `weights` are then the old ones."""

    def __init__(self, db: Database, text: str | None, *, replace: bool) -> None:
        self._db = db
        self._old: list[Relation] = []
        self.weights: bytes | None = None
        if replace:
            tables.given("model", text, "output")
            self.weights = StoredModel.read(db, "model", text, None).weights
            self._old = [tables.owned(db, "model", text, suffix) for suffix in ("", "_summary")]
            self.model, self._summary = (table.sql for table in self._old)
        else:
            self.model, self._summary = (name.sql for name in tables.output_names(db, "model", text, "_summary"))

    def write(self, weights: bytes, architecture: str, summary: Mapping[str, Cell]) -> None:
        db = self._db
        if self._old:
            template = "UPDATE {table} SET model_weights = $1, model_arch = $2::pg_catalog.json"
            changes.modify(db, self._old[0], template, weights, architecture)
        else:
            tables.create(db, self.model, {"model_weights": ("bytea", weights), "model_arch": ("json", architecture)})
        reused = self._old and changes.reuse(db, self._old[1], summary)
        (tables.insert if reused else tables.create)(db, self._summary, summary)


class ModelRow(NamedTuple):
    key: int
    weights: bytes
    architecture: str
    info: Mapping[str, Cell]


class MultiModelTables:
    """Where several models, their information and their summary will go. For a `warm` start all three must exist."""

    def __init__(self, db: Database, text: str | None, *, warm: bool) -> None:
        argument, suffixes = "model_output_table", ("_info", "_summary")
        self._db, self._text, self.warm = db, tables.given(argument, text, "output"), warm
        self._old: list[Relation] = []
        if warm:
            self._old = [tables.owned(db, argument, text, suffix) for suffix in ("", *suffixes)]
            self.tables = [table.sql for table in self._old]
            tables.check_columns(self._old[0], ("mst_key", "model_weights", "model_arch", "__dist_key__"))
            # They will be replaced, so they must not be other tables that happen to have those names.
            tables.check_columns(self._old[1], ("mst_key", "model_id", "compile_params", "training_loss_final"))
            tables.check_columns(self._old[2], ("model_info", "model_arch_table", "madlib_version"))
        else:
            self.tables = [name.sql for name in tables.output_names(db, argument, text, *suffixes)]
        self.model, self._info, self._summary = self.tables

    def weights(self, key: int) -> bytes | None:
        """Returns those that a warm start finds for that key."""
        row = self.warm and tables.read(self._db, self._old[0], {"model_weights": "bytea"}, ("mst_key", key))
        return row["model_weights"] if row else None

    def name_cells(self) -> dict[str, Cell]:
        return {"model": ("text", self._text), "model_info": ("text", tables.as_typed(self._text, "_info"))}

    def write(self, rows: Iterable[ModelRow], summary: Mapping[str, Cell]) -> None:
        """Holds one model's weights at a time."""
        db, info = self._db, list[Mapping[str, Cell]]()
        if self.warm:
            changes.modify(db, self._old[0], "DELETE FROM {table}")
        for row in rows:
            cells: dict[str, Cell] = {
                "mst_key": ("int4", row.key),
                "model_weights": ("bytea", row.weights),
                "model_arch": ("json", row.architecture),
                "__dist_key__": ("int4", len(info)),
            }
            (tables.insert if self.warm or info else tables.create)(db, self.model, cells)
            info.append(row.info)
        if self.warm and changes.reuse(db, self._old[1], info[0]):
            for own in info:
                tables.insert(db, self._info, own)
        else:
            tables.create_keyed(db, self._info, info, Sql("PRIMARY KEY (mst_key)"))
        reused = self.warm and changes.reuse(db, self._old[2], summary)
        (tables.insert if reused else tables.create)(db, self._summary, summary)
