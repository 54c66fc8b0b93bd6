"""Loads a forecaster, and reads a history as that forecaster does."""

from dataclasses import replace

from ...errors import wrong_object_type
from ...modules.forecasting.kind import FORECASTER
from ...modules.forecasting.model.forecaster import Config, Forecaster
from ...modules.forecasting.series.history import History
from ...modules.forecasting.series.spacing import check_suits
from ...modules.model import OnnxScorer
from ...ports.postgres.catalog import versions
from ...ports.postgres.forecasting.reading import SeriesSource
from ...ports.postgres.tables.relations import Relation
from ..common import Call


def load(call: Call, stored: versions.StoredVersion) -> Forecaster:
    if stored.kind != FORECASTER.name:
        raise wrong_object_type(f'model "{stored.model}" is no forecaster', hint="Make one with fit_forecast.")
    version = versions.load_for_scoring(call.db, stored, networks=True)
    return Forecaster(Config.of(version), OnnxScorer(version.parts["onnx"]), call)


def read_history(
    call: Call, forecaster: Forecaster, relation: Relation, future: Relation | None = None
) -> tuple[Forecaster, History]:
    """Also returns the forecaster with the rules that this history is the first to need."""
    db, layout = call.db, forecaster.config.layout
    needed = (*layout.fixed, *layout.varying) if layout.known_ahead else layout.fixed
    source = SeriesSource(
        db=db,
        relation=relation,
        future=future,
        keys=layout.keys,
        time=layout.time,
        notation=layout.frequency.clock.notation,
        target=layout.target,
        fields=layout.fields,
        required=[own.field.name for own in needed],
    )
    history = History(source.chunks(), layout.fields, call.scratch())
    history.tell(db.say)
    if history.count:
        check_suits(history.summary, layout.frequency, layout.time)
        layout = replace(layout, rules=layout.rules.settled(history, layout.frequency, layout.target.name, db.say))
    return replace(forecaster, config=replace(forecaster.config, layout=layout)), history
