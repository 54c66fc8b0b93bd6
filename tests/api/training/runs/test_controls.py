"""Each control's effect on the weights."""

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support.runs import gap, latest, log, weights
from support.sql import dense, evaluate, fit, refused, sequential


@pytest.fixture
def run(analyst, admin):
    def run(optimizer="SGD(lr=0.1)", fit_params="shuffle=False", **options):
        named = {"features": ["a", "b"], "architecture": "[16, 16]", "fit_params": fit_params}
        options = {"validation_fraction": 0, "batch_size": 50, "epochs": 2} | options
        fit(analyst, "controls", "points", "y", compile_params=f"optimizer={optimizer}", options=options, **named)
        return weights(admin, "controls")

    return run


def test_accumulated_batches_equal_the_large_batch(run):
    large = run("Adam(lr=0.01)", batch_size=200)

    assert gap(run("Adam(lr=0.01)", accumulate_steps=4), large) < 1e-5 < 1e-2 < gap(run("Adam(lr=0.01)"), large)


def test_clipping_bounds_the_length_of_a_step(run):
    start, stepped = run("SGD(lr=0)", max_steps=1), run("SGD(lr=1)", max_steps=1, clip_norm=0.01)

    length = np.sqrt(sum(((a - b) ** 2).sum() for a, b in zip(start, stepped, strict=True)))
    assert length == pytest.approx(0.01, rel=1e-3)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_rounds_differently_and_learns_as_well(analyst, run, precision):
    full = run("Adam(lr=0.02)", epochs=10)
    mixed = run("Adam(lr=0.02)", epochs=10, precision=precision)

    assert gap(full, mixed) > 1e-5
    assert all(array.dtype == np.float32 for array in mixed)
    assert evaluate(analyst, "controls", "points")["accuracy"] > 0.85


@pytest.mark.slow
def test_loss_scaling_saves_gradients_that_float16_would_lose(analyst, admin):
    def moved(precision):
        named = {"features": ["a", "b"], "architecture": "[16]", "fit_params": "shuffle=False"}
        for rate in (0, 1e6):
            compile_params = f"optimizer=SGD(lr={rate}), loss_weights=[1e-7]"
            fit(
                analyst,
                "loss scaled",
                "points",
                "y",
                compile_params=compile_params,
                options={"max_steps": 1, "precision": precision},
                **named,
            )
        before = latest(analyst, "loss scaled")["version"] - 1
        return weights(admin, "loss scaled")[0] - weights(admin, "loss scaled", before)[0]

    full, half = moved("float32"), moved("mixed_float16")

    assert np.abs(half - full).max() < 0.05 * np.abs(full).max()


STEPS = np.arange(40)
WARM = np.minimum((STEPS + 1) / 10, 1)
AFTER = np.maximum(STEPS - 10, 0)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ({"warmup_steps": 10}, WARM),
        ({"type": "cosine", "warmup_steps": 10}, WARM * (1 + np.cos(np.pi * AFTER / 30)) / 2),
        ({"type": "step", "steps": 15, "factor": 0.5}, 0.5 ** (STEPS // 15)),
        ({"type": "exponential", "steps": 10, "warmup_steps": 10}, WARM * 0.1 ** (AFTER / 10)),
    ],
)
def test_a_schedule_sets_the_rate_of_every_step(analyst, admin, schedule, factors):
    # Every target is far above the prediction, so under this loss each step adds its rate to the bias.
    architecture = sequential([1], ("Dense", {"units": 1, "kernel_initializer": "zeros", "activation": "linear"}))
    named = {"architecture": architecture, "compile_params": "optimizer=SGD(lr=0.001), loss=hinge"}
    options = {"schedule": schedule, "epochs": 2, "batch_size": 50, "validation_fraction": 0}

    fit(analyst, "scheduled", "(SELECT a, 1 + id % 2 * 1e-6 AS z FROM points)", "z", options=options, **named)

    assert weights(admin, "scheduled")[1][0] == pytest.approx(0.001 * factors.sum(), rel=1e-4)


def test_a_warm_start_keeps_the_encoding_and_the_frozen_layers(analyst, admin, run):
    start = run()
    shifted = "(SELECT a, b + 0.5 AS b, y FROM points WHERE y < 5)"

    def go_on(model, **options):
        fit(analyst, model, shifted, "y", options={"epochs": 1} | options)
        return [bool((new == old).all()) for new, old in zip(weights(admin, model), start, strict=True)]

    version = latest(analyst, "controls")["version"]
    assert go_on("controls", warm_start=True, freeze=["hidden_2"]) == [False, False, True, True, False, False]
    assert go_on("controls", warm_start=version, freeze=1) == [True, True, False, False, False, False]
    assert go_on("child", warm_start=f"controls@{version}", freeze=2) == [True, True, True, True, False, False]
    assert latest(analyst, "child")["classes"] == list("0123456")
    with refused("42804", '"9"'):
        fit(analyst, "child", "(SELECT a, b, y + 3 AS y FROM points)", "y", options={"warm_start": True})
    with refused("42804", "architecture differs"):
        fit(analyst, "child", "points", "y", architecture=sequential([2], dense(7)), options={"warm_start": True})


@pytest.mark.slow
def test_tensorboard_gets_each_segments_losses_from_a_superuser_only(server, analyst, admin):
    folder = server.log.with_name("board")
    options = {"tensorboard": str(folder), "epochs": 2, "segments": 2}

    with refused("42501", "superuser"):
        fit(analyst, "board", "points", "y", options=options)
    fit(admin, "board", "analyst.points", "y", architecture="[8]", options=options)

    events = [
        EventAccumulator(f"{folder}{name}").Reload().Scalars("epoch_loss")
        for name in ("0/train", "1/train", "1/validation")
    ]
    first, second, validation = ([event.value for event in own] for own in events)
    losses, validation_losses = zip(*log(admin, "board", "loss, validation_loss"), strict=True)
    assert first != second
    assert np.mean([first, second], axis=0) == pytest.approx(losses, rel=1e-3)
    assert validation == pytest.approx(validation_losses)
