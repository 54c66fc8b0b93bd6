"""The config, the priors and the network's inputs, which need neither Keras nor a server."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from pgfit.errors import UserError
from pgfit.modules.deep_learning.architecture.transformer import CHANNELS
from pgfit.modules.prior_fitted import kinds, priors
from pgfit.modules.prior_fitted.config import PretrainingConfig
from pgfit.modules.prior_fitted.ensemble import Context, members
from pgfit.modules.prior_fitted.inputs import CellEncoder

SMALL = {"context": 40, "queries": 10, "max_features": 6, "batch_size": 4}
PLAIN = {"categorical": 0, "missing": 0, "infinite": 0, "skewed": 0}


def tasks(count, **config):
    source, random = PretrainingConfig.parse(SMALL | config).tasks, np.random.default_rng(0)
    return [source.draw(random) for _ in range(count)]


@pytest.mark.parametrize(
    ("config", "fragment"),
    [
        ([], "a JSON object"),
        ({"widht": 32}, '"width"'),
        ({"width": 50, "heads": 2}, "multiple of 8"),
        ({"depth": 10**6}, "from 1 to 24"),
        ({"task": "regression", "max_classes": 3}, "contradicts the task"),
        ({"bars": 10}, "contradicts the task"),
        ({"context": 50, "min_context": 60}, "from 2 to 50"),
        ({"steps": 10, "warmup_steps": 10}, "from 0 to 9"),
        ({"context": 8192, "batch_size": 4096}, "too much memory"),
        ({"prior": "forest"}, "the type of a prior"),
        ({"prior": {"type": "gp", "layers": 2}}, 'unknown key "layers"'),
        ({"prior": {"type": "mlp", "missing": {"low": 0, "high": 2}}}, "from 0 to 1"),
        ({"prior": {"type": "mlp", "noise": ["loud"]}}, '"noise"'),
        ({"prior": {"type": "mlp", "features": 25}}, "from 1 to 24"),
        ({"prior": {"type": "mlp", "balanced": 1}, "task": "regression"}, 'unknown key "balanced"'),
        ({"prior": {"type": "prior_bag", "priors": []}}, "1 to 100 priors"),
        ({"prior": {"type": "prior_bag", "priors": ["prior_bag"]}}, "the type of a prior"),
        ({"prior": {"type": "gp", "noise": 0.1}, "style": ["noise"]}, "no prior draws"),
    ],
)
def test_a_config_that_is_unknown_or_contradictory_is_refused(config, fragment):
    with pytest.raises(UserError) as caught:
        PretrainingConfig.parse(config)

    assert fragment in f"{caught.value} {caught.value.hint}"


def test_the_shipped_networks_are_small_and_made_by_the_example():
    example = (Path(__file__).parents[3] / "examples" / "pretrain.sql").read_text()
    calls = dict(re.findall(r"pretrain\('(\w+)', '(.*?)'", example, re.DOTALL))
    shipped = {task: kinds.shipped(task).parts for task in ("classification", "regression")}

    for task, parts in shipped.items():
        stated = json.loads(parts["config"])["config"]
        assert (
            PretrainingConfig.parse(json.loads(calls[task])).stated == stated == PretrainingConfig.parse(stated).stated
        )
    assert sum(len(data) for parts in shipped.values() for data in parts.values()) < 10_000_000


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("prior", ["mlp", "gp", "gp_mix"])
@pytest.mark.parametrize("features", [1, 6])
def test_every_step_is_finite_and_a_function_of_its_seed_and_position(task, prior, features):
    rough = {"type": prior, "missing": 1, "infinite": 1, "noise": [0, 1]}
    source = PretrainingConfig.parse(
        SMALL | {"task": task, "prior": rough, "max_features": features, "min_context": 2}
    ).tasks
    chunks = list(source.chunks(1, 0, 6))

    for chunk in chunks:
        known, targets = chunk.inputs[0][..., -1], chunk.targets[0][..., 0]
        assert np.isfinite(chunk.inputs[0]).all()
        assert (targets[known == 1] == -1).all()
        assert 0 <= targets.max() < source.design.outputs
        assert not chunk.inputs[0][known == 0][:, source.design.cells :].any()
    np.testing.assert_array_equal(next(source.chunks(1, 4, 5)).inputs[0], chunks[4].inputs[0])
    assert not np.array_equal(next(source.chunks(2, 4, 5)).inputs[0], chunks[4].inputs[0])


def test_tasks_vary_in_features_classes_balance_and_split():
    drawn = tasks(100, prior={"type": "mlp", **PLAIN, "balanced": 0})
    even = tasks(20, prior={"type": "mlp", "balanced": 1})

    assert {len(task.values) for task in drawn} == {2, 3, 4, 5, 6}
    assert {task.labels.max() + 1 for task in drawn} == {2, 3, 4}
    assert len({task.known for task in drawn}) > 20
    assert max(np.bincount(task.labels).max() for task in drawn) > 42
    assert max(np.ptp(np.bincount(task.labels)) for task in even) <= 2


def test_a_bag_draws_its_priors_by_weight_and_the_style_tells_the_hyperparameter():
    bag = [{"type": "gp", "features": 1, "weight": 3, **PLAIN}, {"type": "mlp", "features": [2, 5], **PLAIN}]
    drawn = tasks(300, prior={"type": "prior_bag", "priors": bag}, style=["features"])

    assert np.mean([len(task.values) == 1 for task in drawn]) == pytest.approx(0.75, abs=0.07)
    told = {(len(task.values), np.sign(task.style[0])) for task in drawn if len(task.values) > 1}
    assert told == {(2, -1), (5, 1), (2, 0), (5, 0)}


@pytest.mark.parametrize(("by_value", "low", "high"), [(0, 0, 0.05), (1, 0.1, 1)])
def test_values_go_missing_at_random_or_by_their_size(by_value, low, high):
    prior = {"type": "gp", **PLAIN, "missing": 1, "missing_by_value": by_value}
    columns = [column for task in tasks(30, prior=prior, context=200) for column in task.values]

    # The prior's columns are uniform from 0 to 1.
    assert low < np.mean([abs(np.nanmean(own) - 0.5) for own in columns if np.isnan(own).mean() > 0.25]) + 0.02 < high


def test_the_gp_prior_has_the_covariance_of_its_kernel():
    x, draws = priors.gp(np.random.default_rng(0), {"length_scale": 0.3, "noise": 0.5}, 5, 2, 20_000)

    kernel = np.exp(-((x.T[:, None] - x.T) ** 2).sum(axis=-1) / (2 * 2 * 0.3**2))
    np.testing.assert_allclose(np.cov(draws.T), kernel + 0.25 * np.eye(5), atol=0.05)


def test_null_and_each_infinity_differ_from_the_values_that_stand_in_for_them():
    context = np.array([[1, 2, 3, np.nan, np.inf, -np.inf, 2, 2]])
    cells = CellEncoder(context).cells(np.array([[2, np.nan, 3, np.inf, 1, -np.inf, 1e300]]), 1)

    assert cells.shape == (7, CHANNELS)
    assert np.isfinite(cells).all()
    assert (abs(cells[0:6:2] - cells[1:6:2]).max(axis=1) > 1).all()


@pytest.mark.parametrize("classes", [2, 4, 5, 11])
def test_the_members_of_an_ensemble_cover_every_row_column_and_class(classes):
    design, random = PretrainingConfig.parse(SMALL).tasks.design, np.random.default_rng(0)
    context = Context(random.normal(size=(320, 9)).astype(np.float32), np.arange(320) % classes, np.zeros(0))
    made = members(design, context, classes)

    assert {(len(member.rows), len(member.columns)) for member in made} == {(40, 6)}
    assert {row for member in made for row in member.rows} == set(range(320))
    assert {column for member in made for column in member.columns} == set(range(9))
    assert {own for member in made for own in member.singled} == set(range(classes))
    assert max(member.slots.max() for member in made) < design.outputs
