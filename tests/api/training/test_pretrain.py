"""`pretrain`, with a network so small that most of the time goes into building it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pgfit.modules.deep_learning.architecture.transformer import TransformerDesign
from pgfit.modules.exchange.bundle import Bundle
from pgfit.modules.model.predictor import OnnxScorer
from pgfit.modules.model.serialization import unpack_arrays
from pgfit.modules.prior_fitted import kinds
from pgfit.modules.prior_fitted.ensemble import Context
from pgfit.modules.prior_fitted.inputs import CellEncoder, task_rows
from support.runs import gap, latest, log, steps, weights
from support.sql import evaluate, fit, refused

CONFIG = {
    **{"width": 8, "depth": 1, "heads": 1, "max_features": 3, "max_classes": 2, "context": 40, "queries": 20},
    **{"steps": 160, "batch_size": 4, "accumulate_steps": 2, "learning_rate": 0.02, "style": ["noise"]},
    **{"precision": "mixed_bfloat16", "recompute": True, "prior": {"type": "mlp", "linearity": 1, "causal": 0}},
}
SIDES = """
    SELECT setseed(0.1);
    CREATE TABLE sides AS SELECT *, a > b AS above FROM (SELECT random() a, random() b FROM generate_series(1, 150)) r
"""


def pretrain(client, model, config=CONFIG, **options):
    client.run("CALL madlib.pretrain(%s, %s, %s)", model, json.dumps(config), json.dumps(options))


def exported(client, model):
    return Bundle.unpack(bytes(client.value("SELECT madlib.export_model(%s)", model)))


@pytest.fixture(scope="module")
def tiny(analyst):
    analyst.run(SIDES)
    pretrain(analyst, "tiny", checkpoint_steps=75, keep_checkpoints="all")
    return "tiny"


def test_pretraining_lowers_the_loss_and_stores_its_config(analyst, tiny):
    version, losses = latest(analyst, tiny), [loss for *_, loss in log(analyst, tiny)]

    assert (len(losses), losses[-1] < losses[0] - 0.05) == (20, True)
    assert (version["task"], version["training_rows"], version["stop_reason"]) == ("classification", 640, "steps")
    assert version["options"]["config"]["prior"]["missing"] == 0.25
    assert json.loads(exported(analyst, tiny).version.parts["config"])["config"] == version["options"]["config"]
    assert steps(analyst, tiny) == [75, 150, 160]


@pytest.mark.slow
def test_a_run_that_stopped_resumes_to_the_same_weights(analyst, admin, tiny):
    pretrain(analyst, "paused", CONFIG | {"time_budget": 1e-6}, checkpoint_steps=1)
    assert (latest(analyst, "paused")["stop_reason"], steps(analyst, "paused")) == ("time_budget", [1])
    with refused("55000", "learning_rate"):
        pretrain(analyst, "paused", CONFIG | {"learning_rate": 0.01}, resume=True)

    pretrain(analyst, "paused", resume=True)

    assert gap(weights(admin, "paused"), weights(admin, tiny, 1)) == 0
    assert log(analyst, "paused") == log(analyst, tiny)


def test_a_model_takes_a_copy_of_ones_own_network(analyst, tiny):
    version = analyst.value("SELECT madlib.promote_checkpoint(%s, 150)", tiny)
    fit(analyst, "own", "sides", "above", options={"pretrained": f"{tiny}@{version}"})
    analyst.run("SELECT madlib.deploy(%s, 1), madlib.drop_version(%s, %s)", tiny, tiny, version)

    assert evaluate(analyst, "own", "sides")["roc_auc"] > 0.95


def test_tuning_the_style_lowers_the_validation_loss_and_changes_no_weight(analyst, admin, tiny):
    options = {"pretrained": tiny, "validation_fraction": 0.4}
    plain = fit(analyst, "styled", "sides", "above", options=options)
    tuned = fit(analyst, "styled", "sides", "above", options=options | {"tune_style": True})

    assert tuned["metrics"]["log_loss"] < plain["metrics"]["log_loss"]
    assert 0 < abs(Context.of(exported(analyst, "styled").version).style[0]) <= 1
    assert gap(weights(admin, "styled"), weights(admin, tiny, 1)) == 0


@pytest.mark.slow
def test_an_import_converts_the_network_anew_and_checks_the_context(analyst, tiny):
    fit(analyst, "leaving", "sides", "above", options={"pretrained": tiny})
    bundle = exported(analyst, "leaving")
    context, query = Context.of(bundle.version), "SELECT madlib.predict_proba(%s, s, true) FROM sides s LIMIT 10"

    def send(**parts):
        changed = replace(bundle, version=replace(bundle.version, parts={**bundle.version.parts, **parts}))
        analyst.run("SELECT madlib.import_model('arrived prior', %s)", changed.pack())

    send(reading=b"no ONNX", scoring=b"no ONNX")
    np.testing.assert_allclose(analyst.rows(query, "arrived prior"), analyst.rows(query, "leaving"), atol=1e-6)
    with refused("22000", "a label is unknown"):
        send(**replace(context, labels=context.labels + 1).part())


def test_a_network_is_no_model_and_is_its_owners(analyst, stranger, tiny):
    for call in ("predict('tiny', '{}')", "evaluate('tiny', 'sides')", "evaluate_checkpoints('tiny', 'sides')"):
        with refused("42809", "a pretrained network is no model"):
            analyst.run(f"SELECT madlib.{call}")
    with refused("42809", "is for classification"):
        fit(analyst, "wrong", "sides", "a", task="regression", options={"pretrained": tiny})
    with refused("42501", "permission denied for model"):
        fit(stranger, "borrowed", "(SELECT 1 AS y)", "y", options={"pretrained": tiny})
    with refused("42501", "must be owner"):
        pretrain(stranger, tiny)


def test_bad_arguments_are_refused_before_any_work(analyst):
    with refused("22023", 'unknown key "layers"'):
        pretrain(analyst, "never", {"layers": 3})
    with refused("22023", "contradicts config"):
        pretrain(analyst, "never", {"time_budget": 5}, time_budget=6)
    with refused("0A000", "reads no table"):
        pretrain(analyst, "never", engine="greenplum")
    with refused("2D000", "inside a transaction block"):
        analyst.run("SELECT 1; CALL madlib.pretrain('never', '{}')")


@pytest.mark.slow
def test_reading_and_scoring_give_what_training_does_whatever_the_order_and_the_other_queries():
    from pgfit.modules.deep_learning.backend.build import build
    from pgfit.modules.deep_learning.backend.runtime.variables import assign

    shipped, random = kinds.shipped("regression"), np.random.default_rng(0)
    design, values = TransformerDesign.of(shipped), random.normal(size=(4, 110))
    cells, labels = CellEncoder(values[:, :100]).cells(values, design.features), np.sin(2 * values[0, :100])
    model = build(design.architecture("training"))
    assign(model.weights, unpack_arrays(shipped.parts["weights"]))
    order = random.permutation(100)
    shuffled = task_rows(design, cells[order], labels[order], np.zeros(0), design.context)

    together = model(task_rows(design, cells, labels, np.zeros(0), design.rows)[None]).numpy()[0, 100:110]
    memory = OnnxScorer(shipped.parts["reading"]).score_row([shuffled[None]], None)
    alone = [OnnxScorer(shipped.parts["scoring"]).score_row([cells[[at]], memory], None)[0] for at in (100, 109)]

    np.testing.assert_allclose(alone, together[[0, 9]], atol=2e-3)
    assert abs(together[0] - together[9]).max() > 1
