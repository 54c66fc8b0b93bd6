"""What a fit takes from the model's deployed version, and whether its own version replaces that one."""

from collections.abc import Sequence
from contextlib import suppress

from ...errors import UserError, listing
from ...modules.data import TEXTS, Field
from ...modules.deep_learning.fit.fit import FitResult
from ...modules.deep_learning.fit.holdout import HeldOut
from ...modules.deep_learning.fit.request import Champion
from ...modules.evaluation.profile import no_better_than_guessing
from ...modules.exchange.kinds import is_known, kind_named
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import versions
from ...ports.postgres.catalog.ownership import OwnedModel
from ...ports.postgres.related import sources
from ...ports.postgres.tables.columns import NUMBERS
from ...ports.postgres.tables.predictions import prediction_columns
from ...ports.postgres.tables.relations import Relation


def deployed(db: Database, model: str) -> Version | None:
    """Returns the deployed version, if there is one that scores."""
    if not db.read_catalog("SELECT 1 FROM {schema}.models WHERE model = $1 AND deployed_version IS NOT NULL", model):
        return None
    stored = versions.find(db, model)
    if not is_known(stored.kind, stored.format) or kind_named(stored.kind, stored.format).refusal:
        return None
    return versions.load(db, stored, whole=True)


def own_predictions(db: Database, source: Relation, live: Version, excluded: Sequence[str]) -> list[str]:
    """Returns the columns that `predict_table` may have written into the source, which would give the target away."""
    if not source.find("prediction"):
        return []
    taken = {*live.encoding.offered, live.target.column, *excluded}
    names = [
        column.name for name in prediction_columns(source) if (column := source.find(name)) and column.name not in taken
    ]
    if names:
        db.say(f'left out {listing(names)}: named like the output of predict_table; "features" can name it')
    return names


def with_its_features(db: Database, rows: Relation, live: Version, deploy: bool | str | None) -> Relation:
    """Adds the related features that the version would be compared with, if its tables are still there."""
    related = live.encoding.related
    # Without their time, the rows would be scored with all that has happened since.
    if related and not isinstance(deploy, bool) and (not related.is_timed or rows.find(related.as_of or "")):
        with suppress(UserError):
            return sources.in_order(db, sources.with_features(db, rows, related))
    return rows


def champion(
    live: Version, rows: Relation, target: str, key: Sequence[Field], deploy: bool | str | None
) -> Champion | None:
    """Returns None if the option `deploy` settles the matter, or the version cannot score the rows that validate."""
    required, needed = deploy == "if_better", (*live.encoding.fields, live.target.field)
    comparable = live.target.column == target and all(is_readable(rows, field) for field in needed)
    if not (required or (deploy is None and comparable)):
        return None
    held_out = HeldOut.of(live)
    if held_out.split_by:
        fields = list(held_out.split_by.fields)
    else:
        known = {field.name: field for field in (*live.encoding.fields, *key)}
        fields = [known.get(name) or _usual_field(rows, name) for name in held_out.key]
    return Champion(live, tuple(fields) if all(is_readable(rows, field) for field in fields) else (), required)


def should_deploy(model: OwnedModel, fitted: FitResult, deploy: bool | str | None) -> bool:
    """Takes the option `deploy`, and says why if it is not what decides."""
    if isinstance(deploy, bool) or model.deployed is None:
        return deploy is not False
    db, comparison, guessing = model.db, fitted.comparison, no_better_than_guessing(fitted.version.target)
    if deploy == "if_better" and comparison and not comparison.better:
        db.say(f"not deploying the new version: {comparison}")
        return False
    if guessing in fitted.profile.warnings:
        reason = "it is no better than guessing" + f", although {comparison}" * (
            deploy == "if_better" and bool(comparison)
        )
    elif deploy is None and comparison and comparison.clearly_worse:
        reason = str(comparison)
    else:
        db.say(f"deploying the new version: {comparison or 'no rows are known to compare it with the deployed one on'}")
        return True
    db.say(
        f"not deploying the new version: {reason}. Version {model.deployed} stays deployed; "
        f'{db.schema_name}.deploy, or the option "deploy": true, overrides that',
        "warning",
    )
    return False


def _usual_field(source: Relation, name: str) -> Field:
    column = source.find(name)
    return Field(name, (column and column.reading) or "text")


def is_readable(source: Relation, field: Field) -> bool:
    """Tells a column that can be read so, whatever its values are."""
    column = source.find(field.name)
    if column is None or column.name in source.hidden:
        return False
    is_number = column.family in NUMBERS and field.reading.startswith(("number", "money"))
    return (
        is_number or field.reading in (column.reading, *TEXTS) or (field.reading, column.family) == ("image", "array")
    )
