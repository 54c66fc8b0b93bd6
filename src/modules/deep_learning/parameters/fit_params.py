"""`fit_params`: the arguments of Keras's `fit` that make sense in a database."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ....errors import UserError, shorten
from ....values import check_keys, flag, invalid, number, whole
from .literals import CallLiteral, parse_items

_KEYS = "batch_size callbacks class_weight epochs initial_epoch shuffle steps_per_epoch validation_split verbose"
_TENSORBOARD_KEYS = "log_dir histogram_freq batch_size update_freq write_graph write_grad write_grads write_images"
_EARLY_STOPPING_KEYS = ("min_delta", "mode", "monitor", "patience", "restore_best_weights", "verbose")


@dataclass(frozen=True, kw_only=True)
class EarlyStopping:
    """Stops after `patience` epochs in which `monitor` has not improved by more than `min_delta`."""

    patience: int
    monitor: str = "val_loss"
    mode: str = "auto"
    min_delta: float = 0.0
    restore_best_weights: bool = False


@dataclass(frozen=True)
class TensorBoard:
    """The arguments of the TensorBoard callback."""

    log_dir: str
    histogram_freq: int = 0

    @classmethod
    def of(cls, log_dir: Any, histogram_freq: Any = 0) -> "TensorBoard":
        # TensorFlow would take a URL as well, and send the events there.
        if not isinstance(log_dir, str) or not log_dir.startswith("/"):
            raise invalid("TensorBoard's log_dir", log_dir, "an absolute path on the server")
        return cls(log_dir, whole("histogram_freq", histogram_freq, 0))


@dataclass(frozen=True, kw_only=True)
class FitParams:
    batch_size: int | None = None
    epochs: int | None = None
    initial_epoch: int = 0
    steps_per_epoch: int | None = None
    shuffle: bool = True
    class_weight: Mapping[str | int | float, float] | Literal["balanced"] | None = None
    validation_split: float | None = None
    early_stopping: EarlyStopping | None = None
    tensorboard: TensorBoard | None = None


def parse_fit_params(text: str | None) -> FitParams:
    items = parse_items("fit_params", text or "", _KEYS.split())
    fields: dict[str, Any] = {k: whole(k, items[k]) for k in ("batch_size", "epochs", "steps_per_epoch") if k in items}
    if "initial_epoch" in items:
        fields["initial_epoch"] = whole("initial_epoch", items["initial_epoch"], 0, fields.get("epochs", 1) - 1)
    if "shuffle" in items:
        fields["shuffle"] = items["shuffle"] == "batch" or flag("shuffle", items["shuffle"])
    if "class_weight" in items:
        fields["class_weight"] = _class_weight(items["class_weight"])
    if "validation_split" in items:
        fields["validation_split"] = number("validation_split", items["validation_split"], 0, 0.9)
    callbacks = items.get("callbacks", [])
    for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
        fields.update(_callback(callback))
    return FitParams(**fields)


def _class_weight(value: Any) -> dict[str | int | float, float] | str:
    if value == "balanced":
        return "balanced"
    if not isinstance(value, dict):
        raise invalid("class_weight", value, "'balanced', or a dictionary such as {0: 1, 1: 5}")
    return {key: number("class_weight", weight) for key, weight in value.items()}


def _callback(value: Any) -> dict[str, Any]:
    if not isinstance(value, CallLiteral) or value.values:
        raise invalid("callbacks", value, "calls with named arguments, such as [EarlyStopping(patience=3)]")
    given = value.keywords
    if value.name.lower() == "tensorboard":
        check_keys("TensorBoard", given, _TENSORBOARD_KEYS.split())
        return {"tensorboard": TensorBoard.of(given.get("log_dir"), given.get("histogram_freq", 0))}
    if value.name.lower() != "earlystopping":
        raise UserError(f'callback "{shorten(value.name)}" is not supported', hint="Use EarlyStopping or TensorBoard.")
    check_keys("EarlyStopping", given, _EARLY_STOPPING_KEYS)
    monitor, mode = given.get("monitor", "val_loss"), given.get("mode", "auto")
    if not isinstance(monitor, str):
        raise invalid("monitor", monitor, "a name such as 'val_loss'")
    if mode not in ("auto", "min", "max"):
        raise invalid("mode", mode, "'auto', 'min' or 'max'")
    rule = EarlyStopping(
        patience=whole("patience", given.get("patience", 0), 0),
        monitor=monitor,
        mode=mode,
        min_delta=number("min_delta", given.get("min_delta", 0)),
        restore_best_weights=flag("restore_best_weights", given.get("restore_best_weights", False)),
    )
    return {"early_stopping": rule}
