"""Reads the catalog of models, and holds the caller to its privilege: "score" or "read"."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

from .... import errors
from ....errors import UserError, shorten, suggest
from ....modules.exchange.kinds import kind_named
from ....modules.features.encoders.pretrained import PART
from ....modules.model import Version
from ....modules.model.masking import masked
from ..bridge import Database, Row, sql
from ..bridge.relay import split_reference
from . import encoders, trust

MAX_NAME_LENGTH = 200
# A version with this part has only the `NOT_SHARED` ones besides. The part names the version that holds the rest.
BASE, NOT_SHARED = "base", ("encoding", "profile")
_SMALL_PIECE_BYTES = 1 << 20
# The large pieces that a canceled load had read, by the version's digest. The next load goes on from there, so a short
# statement_timeout need only leave time for one piece.
_unfinished: dict[str, dict[tuple[str, int], bytes]] = {}


@dataclass(frozen=True)
class StoredVersion:
    """A version that the caller may score and, if it is `readable`, read.

    `digest` says when a loaded version can be used again. It follows the version's parts and the caller's privilege.
    """

    model: str
    model_id: int
    version: int
    digest: str
    kind: str
    format: int
    scorer: str
    readable: bool

    @property
    def content(self) -> str:
        """The digest, whatever the caller's privilege."""
        return self.digest.removeprefix("score ")

    @property
    def scoring_parts(self) -> Sequence[str]:
        """The parts that scoring needs. It is empty if that takes all."""
        return (self.scorer == "onnx" and kind_named(self.kind, self.format).scoring_parts) or ()


def check_name(name: str) -> str:
    """Accepts the name of a model as a whole."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise errors.invalid_name(
            f'invalid model name "{shorten(name)}"', hint=f"Use 1 to {MAX_NAME_LENGTH} characters."
        )
    if reference := split_reference(name):
        raise errors.invalid_name(
            f'"{shorten(name)}" names a version, but a model\'s name is needed here',
            hint=f'Give "{shorten(reference[0])}".',
        )
    return name


def find(db: Database, model: str) -> StoredVersion:
    """Finds 'name', which is the deployed version, or 'name@3'."""
    name, number = split_reference(model) or (model, None)
    if db.on_segment:
        return _find_on_segment(db, name, number)
    rows = db.read_catalog(
        "SELECT model, model_id, version, digest, kind, format, scorer, readable FROM {schema}._usable_versions "
        "WHERE model = $1 AND version = coalesce($2::int, deployed_version)",
        name,
        number,
    )
    if rows:
        return StoredVersion(**rows[0])
    if not db.read_catalog("SELECT 1 FROM {schema}.models WHERE model = $1", name):
        raise unusable(db, name)
    raise _no_version(db, name, number)


def _find_on_segment(db: Database, name: str, number: str | None) -> StoredVersion:
    """A Greenplum segment cannot read the views."""
    rows = db.as_owner(
        "SELECT id, version, digest, kind, format, scorer FROM pgfit_models.models LEFT JOIN pgfit_models.versions "
        "ON model_id = id AND version = coalesce($2::int, deployed_version) WHERE name = $1",
        name,
        number,
    )
    rights = rows and db.read_catalog(
        "SELECT pg_has_role(relowner, 'USAGE') OR has_table_privilege(c.oid, 'SELECT') AS reads, "
        "has_table_privilege(c.oid, 'REFERENCES') AS scores FROM pg_class c "
        "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'pgfit_models' AND relname = $1::name",
        f"model_{rows[0]['id']}",
    )
    if not rights:
        raise _missing(name, f"The view {db.schema_name}.models lists those that you may score.")
    row, readable = rows[0], rights[0]["reads"]
    if not (readable or rights[0]["scores"]):
        raise _denied(db, name)
    if row["version"] is None:
        raise _no_version(db, name, number)
    digest = row.pop("digest") if readable else f"score {row.pop('digest')}"
    return StoredVersion(name, row.pop("id"), digest=digest, readable=readable, **row)


def _no_version(db: Database, name: str, number: str | None) -> UserError:
    if number:
        return no_such_version(db, name, int(number))
    return errors.object_not_in_prerequisite_state(
        f'model "{name}" has no deployed version',
        hint=f'Choose one with {db.schema_name}.deploy, or name one as in "{name}@1".',
    )


def load(db: Database, stored: StoredVersion, *, whole: bool = False, networks: bool = False) -> Version:
    """Loads a version that the caller may read.

    Unless it is to be `whole`, one with an ONNX form comes with only the parts that scoring needs. Only a caller that
    takes `networks` gets one that scores no single rows: a forecaster, or one that `pretrain` made.
    """
    if not stored.readable:
        raise errors.insufficient_privilege(
            f'permission denied for model "{stored.model}"',
            detail="You may score it, but this would show what it has learned.",
            hint=f"Its owner can allow that with {db.schema_name}.grant_model and the privilege 'read'.",
        )
    return _load(db, stored, whole=whole, networks=networks)


def load_for_scoring(
    db: Database, stored: StoredVersion, *, whole: bool = False, only: Sequence[str] = (), networks: bool = False
) -> Version:
    """Loads a version that the caller may score, but perhaps not read, or `only` those parts of it.

    Nothing of it may reach the caller, in a result or a message, but the names of its columns and classes,
    predictions for the caller's own rows, and which of their columns have drifted.
    """
    version = _load(db, stored, whole=whole, networks=networks, only=only)
    return version if stored.readable else masked(version)


def _load(db: Database, stored: StoredVersion, *, whole: bool, networks: bool, only: Sequence[str] = ()) -> Version:
    kind = kind_named(stored.kind, stored.format)
    if not networks:
        kind.check_predicts()
    if db.remote and not stored.readable:
        raise errors.insufficient_privilege(
            f'permission denied for model "{stored.model}"',
            detail="Without the extension, scoring takes the model to your host, which shows what it has learned.",
            hint=f"Its owner can allow that with {db.schema_name}.grant_model and the privilege 'read'.",
        )
    # The view has the statement's own snapshot, in which a version that has since been pruned still has its parts.
    private = db.on_segment or not stored.readable
    query = partial(
        db.as_owner if private else db.read_catalog,
        parts=sql.name("pgfit_models", "parts") if private else sql.name(db.schema_name, "_usable_parts"),
    )
    wanted = only or (None if whole else stored.scoring_parts)
    if db.remote:
        wanted = None

    def pieces(version: int) -> list[Row]:
        return query(
            "SELECT version, name, piece, CASE WHEN octet_length(data) <= $4 THEN data END AS data FROM {parts} "
            "WHERE model_id = $1 AND version = $2 AND (name = ANY ($3) OR cardinality($3) = 0)",
            stored.model_id,
            version,
            (*wanted, BASE, encoders.USES) if wanted else (),
            _SMALL_PIECE_BYTES,
        )

    parts = pieces(stored.version)
    if base := next((int(part["data"]) for part in parts if part["name"] == BASE), None):
        if not (shared := pieces(base)):
            raise _dropped()
        parts = [own for own in parts if own["name"] != BASE] + [own for own in shared if own["name"] not in NOT_SHARED]
    # `whole_parts` adds an encoder's network, which this connection or another may have read already.
    parts = [own for own in parts if not own["name"].startswith(PART)]
    large = _unfinished.get(stored.digest, {})
    _unfinished.clear()
    _unfinished[stored.digest] = large
    one_piece = "SELECT data FROM {parts} WHERE model_id = $1 AND version = $2 AND name = $3 AND piece = $4"
    for part in (part for part in parts if part["data"] is None):
        if (piece := (part["name"], part["piece"])) not in large:
            if not (rows := query(one_piece, stored.model_id, part["version"], *piece)):
                raise _dropped()
            large[piece] = rows[0]["data"]
        part["data"] = large[piece]
    _unfinished.clear()
    if not parts:
        raise _dropped()
    return trust.version(db, Version(encoders.whole_parts(db, join_pieces(parts)), kind, stored.format))


def join_pieces(rows: list[Row]) -> dict[str, bytes]:
    by_name = groupby(sorted(rows, key=itemgetter("name", "piece")), itemgetter("name"))
    return {name: b"".join(row["data"] for row in own) for name, own in by_name}


def _dropped() -> UserError:
    return errors.undefined_object("the model has just been dropped", hint="Use another version.")


def unusable(db: Database, name: str) -> UserError:
    """Explains why the caller sees no model of that name."""
    if db.as_owner("SELECT 1 FROM pgfit_models.owned_models WHERE name = $1", name):
        return _denied(db, name)
    names = [row["model"] for row in db.read_catalog("SELECT model FROM {schema}.models ORDER BY 1 LIMIT 1000")]
    return _missing(name, suggest(name, names) if names else f"Make one with {db.schema_name}.fit.")


def _denied(db: Database, name: str) -> UserError:
    return errors.insufficient_privilege(
        f'permission denied for model "{name}"', hint=f"Its owner can allow scoring with {db.schema_name}.grant_model."
    )


def _missing(name: str, hint: str) -> UserError:
    return errors.undefined_object(f'model "{shorten(name)}" does not exist', hint=hint)


def no_such_version(db: Database, name: str, version: int) -> UserError:
    return errors.undefined_object(
        f'model "{name}" has no version {version}', hint=f"The view {db.schema_name}.model_versions lists them."
    )
