"""The fingerprints of a run's arguments are stored in checkpoints, so they never change."""

from dataclasses import field, fields, is_dataclass, make_dataclass
from types import SimpleNamespace

from pgfit.modules.data.rows import Field
from pgfit.modules.deep_learning.fit.fingerprints import of_arguments
from pgfit.modules.deep_learning.fit.request import FitRequest, StopRules
from pgfit.modules.deep_learning.parameters import parse_compile_params, parse_fit_params
from pgfit.modules.deep_learning.training.batches import Augmentation
from pgfit.modules.deep_learning.training.engine import RateSchedule, TrainingControls
from pgfit.modules.features.encoders.base import Feature
from pgfit.modules.features.split import SplitBy

# As release 0.1.0 computed them.
DIGESTS = {
    "target": "aa82f808f686cb82",
    "task": "0b583a08b6920454",
    "features": "17388bb4ca8cb0c5",
    "architecture": "3f74bacb5d65ca03",
    "compile_params": "91a13c811b06a2b6",
    "batch_size": "2c624232cdd22177",
    "fit_params": "219d16948220363b",
    "validation": "3cbc87c7681f34db",
    "validation_fraction": "a30a043314fa8929",
    "split_by": "bae02e351948aa21",
    "image_size": "9e323e55a96ea9ea",
    "augment": "35555c5106316897",
    "weight_column": "87e78aed73daff0d",
    "seed": "4e07408562bedb8b",
    "precision": "14e84f37cfadcceb",
    "accumulate_steps": "d4735e3a265e16ee",
    "clip_norm": "9f29a130438b8117",
    "freeze": "504f2b785eb1aa9d",
    "schedule": "06af57bb1ea00fde",
    "monitor": "3f9dbc83cce0525e",
    "epochs_between_evals": "d4735e3a265e16ee",
}


def request():
    """Has a value other than the default for everything that is hashed."""
    fit = parse_fit_params(
        "batch_size=8, shuffle=False, steps_per_epoch=3, class_weight={'a': 2}, "
        "callbacks=[EarlyStopping(patience=4, monitor='val_mae', mode='min', min_delta=0.5, restore_best_weights=True)]"
    )
    compile = parse_compile_params(
        "optimizer=Adam(lr=0.01, amsgrad=True), loss=Huber(delta=2), loss_weights=[2], metrics=[mae, own], "
        "weighted_metrics=[AUC(thresholds=[0.1, 0.5])]"
    ).resolved(lambda name: b"pickle")
    schedule = RateSchedule(kind="step", warmup_steps=2, steps=10, factor=0.5)
    arguments = {
        "features": (Feature(Field("größe", "number"), "log", named=True), Feature(Field("k", "text"), guessed=True)),
        "target": SimpleNamespace(name="y"),
        "key": (),
        "weight": Field("w", "number"),
        "task": "regression",
        "network": (8, 4),
        "compile": compile,
        "fit": fit,
        "controls": TrainingControls(
            precision="mixed_float16", accumulate_steps=2, clip_norm=1.5, schedule=schedule, frozen=("hidden_1",)
        ),
        "limits": StopRules(monitor="mae", epochs_between_evals=2),
        "steps_per_execution": None,
        "validation_fraction": 0.25,
        "positive_class": None,
        "threshold": None,
        "seed": 3,
        "split_by": SplitBy(Field("day", "datetime")),
        "image_size": (8, 6),
        "augment": Augmentation(flip=True, crop=False),
    }
    return FitRequest(**arguments)


def in_other_classes(value):
    """Copies a value into classes of another name, each with one more field."""
    if isinstance(value, Field):
        return SimpleNamespace(**value._asdict(), added=1)
    if isinstance(value, tuple):
        return tuple(map(in_other_classes, value))
    if not is_dataclass(value):
        return value
    parts = {own.name: in_other_classes(getattr(value, own.name)) for own in fields(value)}
    return make_dataclass("Renamed", [*parts, ("added", int, field(default=1))])(**parts)


def test_the_digests_are_those_that_checkpoints_hold():
    assert of_arguments(request(), validated=True) == DIGESTS


def test_they_depend_on_no_class():
    assert of_arguments(in_other_classes(request()), validated=True) == DIGESTS
