"""The coordinator process: serves one backend's calls until it is idle or the backend is gone."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

# This must precede the first import of NumPy, which would start a thread for each core in every connection.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from .. import __version__
from ..errors import UserError, feature_not_supported, shorten, undefined_function
from ..modules.data.unreadable import Complaints
from ..modules.exchange.kinds import kind_named
from ..modules.model.runtime import warm_up
from ..modules.model.version import FORMAT
from ..ports.local.resources import Resources
from ..ports.postgres.bridge import Database
from ..ports.postgres.bridge.link import Link
from ..ports.postgres.bridge.relay import Channel
from ..ports.postgres.catalog.jobs import Job
from .common.arguments import by_name
from .common.call import Call, ConnectionState
from .scoring.predict import score

if TYPE_CHECKING:
    from ..ports.greenplum.segment import SegmentServer

# The SQL functions of each module. A connection that only scores never imports these.
_FUNCTIONS = {
    "training.fit": "fit train",
    "training.fit_future": "fit_future",
    "training.checkpoints": "evaluate_checkpoints promote_checkpoint",
    "training.pretrain": "pretrain",
    "training.fit_forecast": "fit_forecast",
    "forecasting.forecast": "forecast",
    "scoring.predict_table": "predict_table",
    "scoring.predict_rows": "next_predictions predict_rows",
    "scoring.evaluate": "evaluate",
    "scoring.explain": "confusion_matrix explain",
    "scoring.drift": "drift",
    "scoring.thresholds": "set_threshold thresholds",
    "scoring.probabilities": "probabilities",
    "scoring.feature_query": "feature_query",
    "scoring.report": "report",
    "search.tune": "tune",
    "search.studies": "add_trial ask create_study drop_study tell",
    "search.optimize": "optimize",
    "search.candidates": "best_candidate best_candidates",
    "models.manage": "deploy drop_model drop_version grant_model rename_model revoke_model set_model_owner",
    "models.exchange": "export_model import_model import_madlib_model",
    "models.devices": "devices gpu_configuration",
    "madlib.architectures": "delete_keras_model load_keras_model",
    "madlib.automl": "madlib_keras_automl",
    "madlib.custom_functions": "delete_custom_function load_custom_function load_top_k_accuracy_function",
    "madlib.evaluate": "madlib_keras_evaluate",
    "madlib.fit": "madlib_keras_fit",
    "madlib.fit_multiple": "madlib_keras_fit_multiple_model",
    "madlib.help": "help",
    "madlib.predict": "madlib_keras_predict madlib_keras_predict_byom",
    "madlib.preprocessors": "training_preprocessor_dl validation_preprocessor_dl",
    "madlib.selection": "generate_model_configs hyperband_schedule load_model_selection_table",
    "madlib.train_test_split": "train_test_split",
}
_MODULES = {function: module for module, functions in _FUNCTIONS.items() for function in functions.split()}


class Coordinator:
    def __init__(self, channel: Channel, role: str) -> None:
        self._channel, self._role, self._state = channel, role, ConnectionState()
        self._root = Link(channel, self._dispatch)
        self._segment: SegmentServer | None = None

    def run(self) -> None:
        state, called = self._state, time.monotonic()
        with contextlib.suppress(EOFError):
            # The relay waits for this, so that a cancel never finds it halfway through sending a large call.
            self._channel.send("result", None)
            while time.monotonic() - called < state.idle_seconds or self._busy():
                if self._channel.ready(state.poll_seconds):
                    kind, *call = self._channel.receive()
                    # A call may have ended before it heard that it was abandoned.
                    if kind == "call":
                        Link(self._channel, self._dispatch, self._root).serve(*call)
                    called = time.monotonic()
                if self._busy():
                    state.workers_used = time.monotonic()
                else:
                    state.rest()
        state.stop_workers()

    def _busy(self) -> bool:
        """Tells whether this is a Greenplum segment between two rounds of a call."""
        return self._segment is not None and self._segment.busy

    def _dispatch(self, link: Link, schema: str, function: str | bytes, arguments: Sequence[Any]) -> object:
        with (
            contextlib.closing(Call(Database(link, schema, self._role), self._state)) as call,
            Complaints() as complaints,
        ):
            result = self._serve(call, function, arguments)
            for message in complaints.messages() if complaints.first else ():
                call.db.say(message, "warning")
            return result

    def _serve(self, call: Call, function: str | bytes, arguments: Sequence[Any]) -> object:
        if function == "score":
            return score(call, *arguments)
        if isinstance(function, bytes):
            from ..ports.greenplum.segment import SegmentServer
            from . import segments

            self._segment = self._segment or SegmentServer(self._root)
            return segments.serve(call, self._segment, function, arguments)
        if function == "ping":
            return json.dumps({"version": __version__})
        if function == "run_job":
            job = Job.begin(call.db, **by_name(*arguments))
            job.finish(call.db, _run(call, job.function, job.arguments, None))
            return "null"
        return _run(call, function, *arguments)


def _run(call: Call, function: str, arguments: str, payload: bytes | None) -> str:
    if function not in _MODULES:
        raise undefined_function(f'pgfit has no function "{shorten(str(function))}"')
    if call.db.on_segment:
        raise _on_segment(function)
    if call.db.remote and _MODULES[function].startswith("madlib.") and function not in ("help", "train_test_split"):
        raise feature_not_supported(f"{function} needs the extension", hint="Use fit, tune and predict_table.")
    # Reading the settings takes as long as scoring a thousand rows. As for one row, loading the version checks.
    if _MODULES[function] != "scoring.predict_rows":
        call.check_memory()
    run = getattr(import_module(f"{__package__}.{_MODULES[function]}"), function)
    result = run(call, **by_name(arguments, payload))
    call.db.tidy_up()
    return json.dumps(result, ensure_ascii=False)


def _on_segment(function: str) -> UserError:
    return feature_not_supported(
        f"{function} can run only on Greenplum's coordinator",
        hint="Call it in a SELECT of its own, with no table in FROM, and not under INSERT or CREATE TABLE AS.",
    )


def preload() -> None:
    """Does in the fork server what each coordinator would do alike."""
    warm_up()
    kind_named("keras", FORMAT)
    # These find the cgroups, which are then kept.
    _ = Resources().spare_memory(), Resources().cores


def main(descriptor: int, role: str) -> None:
    Coordinator(Channel(socket.socket(fileno=descriptor), lambda: None), role).run()
