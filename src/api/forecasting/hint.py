"""The hint at `fit_forecast` that a plain fit of a bare time series gets."""

from ...errors import listing
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.forecasting.probing import series_columns
from ...ports.postgres.tables import relations


def hint_at_forecasting(db: Database, source: str | None, version: Version) -> None:
    if source is None or not version.target.reads_value or version.encoding.related:
        return
    if found := series_columns(db, relations.resolve(db, source), version.encoding.offered):
        times, keys = found
        each = f", one for each {listing(keys)}" if keys else ""
        db.say(
            f'the source looks like a time series of "{version.target.column}" by {listing(times)}{each}. This model '
            f"sees no earlier values; to predict the coming periods, use {db.schema_name}.fit_forecast"
        )
