"""The versions in tests/frozen/versions, which an earlier build of pgfit wrote."""

import hashlib
from pathlib import Path
from types import SimpleNamespace

from pgfit.modules.exchange.bundle import Bundle
from pgfit.ports.postgres.catalog import trust

STORED = Path(__file__).parents[1] / "frozen" / "versions"
# The rows that small.pgfit has learned `y` from.
POINTS = (
    "(SELECT g AS id, sin(g) AS x, (ARRAY['a', 'b', 'c'])[1 + mod(g, 3)] AS k, sin(g) > 0 AS y "
    "FROM generate_series(1, 300) g)"
)
SCORE = """SELECT madlib.predict_proba(%s, '{"x": 0.5, "k": "b"}', true)"""


def store(admin, model, owner="analyst", file="small"):
    """Adds and deploys a version with the file's parts, byte for byte, as a restore would. An import rewrites them."""
    version = Bundle.unpack((STORED / f"{file}.pgfit").read_bytes()).version
    row = admin.one(
        """INSERT INTO pgfit_models.models AS m (name, deployed_version, last_version) VALUES (%s, 1, 1)
           ON CONFLICT (name) DO UPDATE SET last_version = m.last_version + 1, deployed_version = m.last_version + 1
           RETURNING id, last_version""",
        model,
    )
    if row["last_version"] == 1:
        admin.run("SELECT pgfit_models.create_anchor(%s, %s)", f"model_{row['id']}", owner)
    admin.run(
        """INSERT INTO pgfit_models.versions
               (model_id, version, kind, format, digest, scorer, task, source, target, features, metrics, created_by)
           VALUES (%s, %s, %s, %s, %s, %s, '', '', '', '{}', '{}', %s)""",
        *row.values(),
        version.kind.name,
        version.format,
        hashlib.sha256(f"{row} {file}".encode()).hexdigest(),
        version.kind.runtime(version),
        owner,
    )
    for name, data in version.parts.items():
        admin.run("INSERT INTO pgfit_models.parts VALUES (%s, %s, %s, 0, %s)", *row.values(), name, data)
    return model


def store_plainly(owner, model):
    """Stores a version where there is no extension, as if this host had made it, which saves converting it."""
    trust.vouch_for(SimpleNamespace(remote=True), Bundle.unpack((STORED / "small.pgfit").read_bytes()).version)
    return store(owner, model)
