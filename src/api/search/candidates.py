"""`best_candidate` and `best_candidates`: a model ranks the rows of a table, and the most promising are measured."""

import contextlib
import json
from typing import Any

from ...errors import shorten, wrong_object_type
from ...modules.tuning import SIGNS, Config, identity, shortlist
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import with_features
from ...ports.postgres.tables import candidates as tables
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.callbacks import MeasureCallback, ValidCallback
from ...values import invalid, whole
from ..common import Call, required
from .studies import read_direction

_DEFAULT_TOP_K = 100


def best_candidate(call: Call, *, shape: Any, **given: Any) -> dict[str, Any]:
    if not isinstance(shape, dict | None):
        raise invalid('argument "shape"', shape, 'a JSON object such as {"rows": 1024}')
    winner = _Ranking(call, **given).winner(shape or {})
    if winner.failed:
        call.db.say(f"{winner.failed} candidates failed on the way")
    return {key: getattr(winner, key) for key in ("config", "value", "predicted", "measured")}


def best_candidates(call: Call, *, shapes: str | None, output: str | None, **given: Any) -> None:
    db = call.db
    db.check_can_commit("best_candidates", "after each shape", "best_candidate")
    ranking = _Ranking(call, **given)
    wanted = {identity(shape): shape for shape in tables.shapes(db, relations.resolve(db, required("shapes", shapes)))}
    winners = tables.BestCandidatesTable(db, required("output", output))
    if finished := wanted.keys() & map(identity, winners.shapes()):
        db.say(f"{len(finished)} of the {len(wanted)} shapes are finished already")
    failures = []
    for shape in (shape for key, shape in wanted.items() if key not in finished):
        try:
            winner = ranking.winner(shape)
        except shortlist.NoWinner as error:
            failures.append(error)
            db.say(f"no winner for the shape {shorten(json.dumps(shape, ensure_ascii=False))}: {error}", "warning")
            continue
        winners.add(shape, winner.config, winner.value)
        db.commit()
    if len(failures) == len(wanted):
        raise failures[-1]


class _Ranking:
    """The model, the candidates and the functions that one call ranks and measures with."""

    def __init__(
        self,
        call: Call,
        *,
        model: str | None,
        candidates: str | None,
        measure: str | None,
        valid: str | None,
        top_k: int | None,
        direction: str | None,
    ) -> None:
        self._call, db = call, call.db
        self._sign = SIGNS[read_direction(direction)]
        self._top_k = whole('argument "top_k"', _DEFAULT_TOP_K if top_k is None else top_k)
        self._predictor = call.predictor(versions.find(db, required("model", model)))
        if self._predictor.target.labels or "value" not in self._predictor.target.answers:
            raise wrong_object_type(
                f'model "{model}" is for {self._predictor.target.task}',
                hint="Fit one that predicts the measured value, with task => 'regression'.",
            )
        self._candidates = with_features(
            db, relations.resolve(db, required("candidates", candidates)), self._predictor.encoding.related
        )
        self._measure = MeasureCallback.find(db, required("measure", measure), self._sign)
        self._valid = None if valid is None else ValidCallback.find(db, valid)

    def winner(self, shape: Config) -> shortlist.Winner:
        call = self._call
        with contextlib.closing(call.scratch()) as file:
            ranked = tables.ranked(call.db, self._candidates, shape, self._predictor, self._sign, call, file)
            return shortlist.winner(ranked, shape, self._measure, self._valid, self._top_k, self._sign)
