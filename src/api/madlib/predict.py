"""`madlib_keras_predict` and `madlib_keras_predict_byom`."""

from collections.abc import Sequence
from typing import Any

from ...errors import datatype_mismatch, null_value_not_allowed
from ...modules.deep_learning import architecture
from ...modules.deep_learning.madlib import shapes
from ...modules.deep_learning.madlib.conversion import Conversion, convert
from ...modules.deep_learning.madlib.ranking import Head, PredictionType, Ranker
from ...ports.postgres.bridge import Sql
from ...ports.postgres.madlib import StoredModel, architectures, conversions, tables
from ...ports.postgres.madlib.predictions import RankedTable
from ...values import whole
from ..common import Call
from ..common.placement import PlacementOptions
from . import common

Classes = Sequence[str | None] | None


def madlib_keras_predict(call: Call, *, model_table: str | None, mst_key: int | None, **shared: Any) -> None:
    model = StoredModel.read(call.db, "model_table", model_table, mst_key)
    dependents = [(dependent.name, dependent.classes) for dependent in model.variables.dependent]
    row = model.table, mst_key or 0
    _predict(call, row, model.architecture, model.weights, model.variables.constant, dependents, **shared)


def madlib_keras_predict_byom(
    call: Call,
    *,
    model_arch_table: str | None,
    model_id: int | None,
    class_values: list[Any] | None,
    normalizing_const: float | str | None,
    dependent_count: int | None = None,
    **shared: Any,
) -> None:
    text, weights = architectures.read(call.db, model_arch_table, model_id)
    if weights is None:
        raise null_value_not_allowed(
            f"model {model_id} of {model_arch_table} has no weights",
            hint="Give them to load_keras_model, or UPDATE its model_weights.",
        )
    constant = common.positive("normalizing_const", normalizing_const) or 1.0
    classes = class_values if class_values and isinstance(class_values[0], list) else class_values and [class_values]
    count = whole(
        'argument "dependent_count"', len(classes or [1]) if dependent_count is None else dependent_count, high=1000
    )
    if classes and (len(classes) != count or isinstance(classes[0][0], list)):
        raise datatype_mismatch(
            f"class_values must have {count} row(s), one for each dependent variable",
            hint="For example: ARRAY[ARRAY['a', 'b', 'c']].",
        )
    names = ["dependent_var"] if count == 1 else [f"dependent_var_{place}" for place in range(count)]
    row = tables.existing(call.db, "model_arch_table", model_arch_table).sql, model_id or 0
    _predict(call, row, text, weights, constant, list(zip(names, classes or [None] * count, strict=True)), **shared)


def _predict(
    call: Call,
    row: tuple[Sql, int],
    text: str,
    flat_weights: bytes,
    constant: float,
    dependents: Sequence[tuple[str, Classes]],
    *,
    test_table: str | None,
    id_col: str | None,
    independent_varname: str | None,
    output_table: str | None,
    use_gpus: bool | None,
    pred_type: str | None = None,
    top: int | None = None,
    threshold: float | str | None = None,
) -> None:
    """`row` is the table and the key of the model, under which its conversion is cached."""
    selection = PredictionType.parse(pred_type, top, threshold)
    table = RankedTable(call.db, test_table, id_col, independent_varname, output_table)
    network = architecture.parse(text)
    found = table.shapes() or shapes.placeholders(network, len(table.names))
    network = shapes.fitted_to(network, table.names, found)
    keras = common.engine_for(call, use_gpus).keras
    if use_gpus or not PlacementOptions.of(call.db, {"device": "cpu"}).plain:
        # As in predict_table, it is Keras that runs on a GPU, on Ray or in several workers.
        conversion = Conversion(keras.outputs(network), None)
    elif cached := conversions.find(call.db, network, flat_weights):
        conversion = cached
    else:
        conversion = convert(keras, network, keras.unflatten(network, flat_weights))
        conversions.save(call.db, *row, network, flat_weights, conversion)
    outputs = conversion.outputs
    shapes.check_count("dependent", len(dependents), "outputs", len(outputs))
    ranker = Ranker(
        architecture=network,
        onnx=conversion.onnx,
        weights=() if conversion.onnx else keras.unflatten(network, flat_weights),
        names=table.names,
        shapes=found,
        constant=constant,
        heads=tuple(
            Head.of(name, output, own, selection) for (name, own), output in zip(dependents, outputs, strict=True)
        ),
        selection=selection,
    )
    table.write(ranker, call.scoring)
