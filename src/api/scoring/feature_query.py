"""`feature_query`."""

from ...errors import null_value_not_allowed, wrong_object_type
from ...ports.postgres.bridge import sql
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import feature_sql
from ...ports.postgres.related.templates import readable
from ...ports.postgres.tables import relations
from ..common import Call, required


def feature_query(call: Call, *, model: str | None, source: str | None) -> dict[str, str]:
    db = call.db
    stored = versions.find(db, required("model", model))
    if (related := versions.load(db, stored).encoding.related) is None:
        raise wrong_object_type(
            f'model "{model}" has no related features', hint='Fit it with the option "related", or with fit_future.'
        )
    if source is None and related.source:
        source = sql.name(*related.source).text
    elif source is None and related.chosen_by == db.caller():
        # Even describing a query plans it, so only the role that wrote it gets it back.
        query = "SELECT source FROM {schema}.model_versions WHERE model = $1 AND version = $2"
        source = db.read_catalog(query, stored.model, stored.version)[0]["source"]
    elif source is None:
        raise null_value_not_allowed(
            f'model "{model}" was fitted on a query of another role', hint='Name the rows in the argument "source".'
        )
    return {"query": readable(feature_sql(db, relations.resolve(db, str(source)), related))}
