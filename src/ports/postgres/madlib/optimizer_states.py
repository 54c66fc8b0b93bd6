"""Keeps each segment's optimizer state for a warm start, in the catalog: a model table has no column for it."""

import hashlib
from collections.abc import Sequence

from ....modules.deep_learning.training.engine import TrainingSpec
from ....modules.model import Weights, pack_arrays, unpack_arrays
from ..bridge import Database, Sql

# A value holds 1 GB, and a dump writes it in hexadecimal.
MAX_VALUE_BYTES = 500_000_000


class OptimizerStates:
    """One model's optimizer states: one for each segment or, under model hopping, one under its `mst_key`.

    A state is found only by the exact weights that it was left with, and is deleted after its model table is dropped.
    """

    def __init__(self, db: Database, table: Sql, spec: TrainingSpec, mst_key: int = 0) -> None:
        self._db, self._table, self._key, optimizer = db, table.text, mst_key, spec.compile.optimizer
        assert optimizer
        layout = {key: value for key, value in optimizer.arguments.items() if key not in ("learning_rate", "decay")}
        self._kind = repr((spec.architecture.text, optimizer.name, sorted(layout.items()))).encode()

    @staticmethod
    def forget(db: Database, table: Sql) -> None:
        """Must come before a table's new states are saved."""
        db.as_owner(
            "DELETE FROM pgfit_models.optimizer_states WHERE model_table = $1 OR pgfit_models.is_gone(model_table)",
            table.text,
        )

    def load(self, weights: bytes, segments: int) -> list[Weights] | None:
        query = """SELECT state FROM pgfit_models.optimizer_states
            WHERE model_table = $1 AND mst_key = $2 AND digest = $3 ORDER BY segment"""
        rows = self._db.as_owner(query, self._table, self._key, self._digest(weights))
        return [unpack_arrays(row["state"]) for row in rows] if len(rows) == segments else None

    def save(self, weights: bytes, states: Sequence[Weights]) -> None:
        db, digest = self._db, self._digest(weights)
        # A segment without rows has an empty state.
        for segment, state in enumerate(states if any(map(len, states)) else ()):
            if sum(array.nbytes for array in state) < MAX_VALUE_BYTES:
                query = "INSERT INTO pgfit_models.optimizer_states VALUES ($1, $2, $3, $4, $5)"
                db.as_owner(query, self._table, self._key, segment, digest, pack_arrays(state))

    def _digest(self, weights: bytes) -> str:
        return hashlib.sha256(self._kind + weights).hexdigest()
