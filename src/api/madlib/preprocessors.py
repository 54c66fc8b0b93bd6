"""`training_preprocessor_dl` and `validation_preprocessor_dl`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import datatype_mismatch
from ...ports.greenplum.packed import SegmentLayout
from ...ports.postgres.bridge import Database
from ...ports.postgres.madlib import tables, variables
from ...ports.postgres.madlib.preprocessing import PlainLayout, Preprocessor
from ...ports.postgres.madlib.summaries import Variables
from ...values import invalid
from ..common import Call
from .common import positive


def training_preprocessor_dl(
    call: Call, *, normalizing_const: float | str | None, num_classes: list[Any] | None, **shared: Any
) -> None:
    constant = float(np.float32(positive("normalizing_const", normalizing_const) or 1))
    if not all(isinstance(count, int | None) for count in num_classes or ()):
        raise invalid('argument "num_classes"', num_classes, "a flat array with a number for each dependent variable")
    _preprocess(call.db, constant, None, num_classes, **shared)


def validation_preprocessor_dl(call: Call, *, training_preprocessor_table: str | None, **shared: Any) -> None:
    tables.existing(call.db, "training_preprocessor_table", training_preprocessor_table)
    summary = tables.existing(call.db, "training_preprocessor_table", training_preprocessor_table, "_summary")
    training = Variables.read(call.db, summary)
    _preprocess(call.db, training.constant, training, None, **shared)


def _preprocess(
    db: Database,
    constant: float,
    training: Variables | None,
    num_classes: Sequence[int | None] | None,
    *,
    source_table: str | None,
    output_table: str | None,
    dependent_varname: str | None,
    independent_varname: str | None,
    buffer_size: int | None,
    distribution_rules: str | None,
) -> None:
    source = tables.existing(db, "source_table", source_table)
    output, summary = tables.output_names(db, "output_table", output_table, "_summary")
    positive("buffer_size", buffer_size)
    independent = variables.parse(source, "independent_varname", independent_varname, "independent_var")
    dependent = variables.parse(source, "dependent_varname", dependent_varname, "dependent_var")
    if training and (len(training.independent), len(training.dependent)) != (len(independent), len(dependent)):
        raise datatype_mismatch(
            "the variables do not pair up with those of the training table",
            detail=f"It has {len(training.independent)} independent and {len(training.dependent)} dependent.",
            hint="List as many, in the same order.",
        )
    layout = SegmentLayout(db, distribution_rules) if db.greenplum else PlainLayout(db)
    preprocessor = Preprocessor(db, source, independent, dependent, constant, training or num_classes or [])
    size = preprocessor.write(output.sql, buffer_size, layout, shuffle=training is None)
    found = preprocessor.variables
    cells: dict[str, tables.Cell] = {
        "source_table": ("text", source_table),
        "output_table": ("text", output_table),
        **found.name_cells(),
        **found.type_cells(),
        **found.class_cells(),
        "buffer_size": ("int4", size),
        "normalizing_const": ("float4", constant),
        "num_classes": ("int4[]", num_classes or [len(d.classes) for d in found.dependent if d.classes]),
        **layout.cells(),
    }
    tables.create(db, summary.sql, cells)
