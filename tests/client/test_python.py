import _thread
import datetime as dt
import signal

import numpy as np
import pandas as pd
import pytest

import pgfit
from support.sql import Background, columns, wait_until

QUICK = {"architecture": [8], "epochs": 30, "batch_size": 32, "compile_params": "optimizer=Adam(lr=0.03)"}


@pytest.fixture(scope="module")
def db(server):
    """A superuser's, so that the test of custom losses can share its worker."""
    with pgfit.connect(server.dsn) as connection:
        yield connection


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"Size (cm)": random.normal(size=200), "kind": random.choice(["a", "b", None], 200)})
    return frame.assign(big=frame["Size (cm)"] > 0).set_axis([f"row {i}" for i in random.permutation(200)])


@pytest.fixture(scope="module")
def fitted(db, frame):
    return db.fit("py sizes", frame, "big", validation=frame[:50], **QUICK)


def test_a_frame_is_fitted_and_scored_in_its_own_order(db, frame, fitted):
    scored = db.predict(fitted.model, frame[::-1], keep="kind")
    probabilities = db.predict_proba(fitted.model, frame)

    assert (fitted.version, fitted.task, fitted.training_rows) == (1, "classification", 200)
    assert list(scored) == ["kind", "prediction", "confidence", "probability", "model_version"]
    assert scored.index.equals(frame.index[::-1])
    assert (scored.prediction[::-1] == frame.big).mean() == db.evaluate(fitted.model, frame)["accuracy"] > 0.95
    assert np.allclose(probabilities["true"], scored.probability[::-1], atol=1e-6)
    assert db.query("SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()").shape[0] == 0


def test_drift_thresholds_reasons_and_anomalies_come_as_frames(db, frame, fitted):
    drift = db.drift(fitted.model, frame.assign(**{"Size (cm)": frame["Size (cm)"] * 100}))
    best = db.thresholds(fitted.model, frame).nlargest(1, "f1").iloc[0]
    version = db.set_threshold(fitted.model, best["threshold"])
    reached = db.evaluate(fitted.model, frame)["f1"]
    db.deploy(fitted.model, 1)
    db.query("SELECT madlib.drop_version(%s, 2)", [fitted.model])
    db.fit("py odd", frame, task="anomaly")
    odd = db.predict("py odd", frame[:1].assign(**{"Size (cm)": 50.0}), reasons=1).iloc[0]

    assert drift[["feature", "drifted"]][:2].to_numpy().tolist() == [["Size (cm)", True], ["kind", False]]
    assert (version, reached) == (2, pytest.approx(best["f1"]))
    assert odd["prediction"] > 0.99
    assert [(reason["feature"], reason["value"]) for reason in odd["reasons"]] == [("Size (cm)", 50)]


def test_a_table_and_a_query_are_sources_too(db, frame, fitted):
    assert db.load(frame, '"Py Sizes"') == 200

    query = """select * from "Py Sizes" where kind like 'a%';"""
    assert len(db.predict(fitted.model, query)) == len(db.predict_proba(fitted.model, query)) == sum(frame.kind == "a")
    assert db.evaluate(fitted.model, "Py Sizes") == db.evaluate(fitted.model, frame)
    assert len(db.predict_proba(fitted.model, '"Py Sizes"')) == 200
    assert fitted.model in list(db.models().model)
    assert db.model_versions(fitted.model).features[0] == ["Size (cm)", "kind"]
    assert list(db.training_log(fitted.model).epoch[:30]) == list(range(1, 31))


def test_a_frames_types_are_kept(db, admin):
    values = {
        0: pd.array([None, 2], "Int32"),
        "a": ["", None],
        "A": [None, None],
        "grid": [np.eye(2), None],
        "at": pd.to_datetime(["2024-01-01 01:00+01:00", None]),
        "took": pd.to_timedelta([1.5, None], unit="D"),
    }

    db.load(pd.DataFrame(values), "py_types")

    types = ["integer", "text", "text", "double precision[]", "timestamp with time zone", "interval"]
    assert columns(admin, "py_types") == list(zip(map(str, values), types, strict=True))
    first = (None, "", None, [[1, 0], [0, 1]], dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.timedelta(1.5))
    assert admin.rows("TABLE py_types") == [first, (2, None, None, None, None, None)]


def test_an_error_keeps_its_code_and_shows_its_hint(db, frame):
    with pytest.raises(pgfit.UserError, match='Perhaps you meant "epochs"') as caught:
        db.fit("py wrong", frame, "big", epoch=3)

    assert caught.value.sqlstate == "22023"


def test_tuning_stores_the_best_trial(db, frame):
    best = db.tune(
        "py tuned", frame, "big", space={"learning_rate": [1e-6, 0.03]}, strategy="grid", epochs=15, segments=1
    )

    assert best.metrics["accuracy"] > 0.9
    assert len(db.trials("py tuned@1")) == 2


def test_a_study_is_asked_and_told(db):
    db.create_study("py bowl", {"x": range(-2, 3)}, strategy="grid")

    for trial, config in db.ask("py bowl", 5):
        if config["x"] == -2:
            db.tell("py bowl", trial, error="too far")
        else:
            db.tell("py bowl", trial, np.float32(config["x"] - 1) ** 2)

    trials = db.trials("py bowl")
    assert (trials.config[trials.value.idxmin()], trials.value.count()) == ({"x": 1}, 4)
    assert "py bowl" in list(db.studies().study)


def far_from_three(y_true, y_pred):
    return (y_pred - TARGET) ** 2


TARGET = 3.0


def test_a_keras_model_trains_on_a_loss_from_a_module_that_the_server_lacks(db, frame):
    import keras

    db.register_function(far_from_three, object_table="py_functions")
    named = QUICK | {
        "architecture": keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]),
        "compile_params": "optimizer=SGD(lr=0.1), loss=far_from_three",
    }
    numbers = frame.assign(x=frame["Size (cm)"])
    db.fit("py three", numbers, "Size (cm)", features="x", object_table="py_functions", **named)

    assert np.allclose(db.predict("py three", numbers).prediction, TARGET, atol=0.01)


def test_a_run_shows_its_progress_and_ctrl_c_cancels_it_on_the_server(db, admin, frame, capsys, monkeypatch, request):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    shown = []

    def interrupt():
        try:
            wait_until(lambda: shown.append(capsys.readouterr().err) or "loss=" in "".join(shown))
        finally:
            _thread.interrupt_main()

    watcher = Background(interrupt)
    with pytest.raises(KeyboardInterrupt):
        db.fit("py endless", frame, "big", **QUICK | {"epochs": 10**6})
    watcher.result()

    assert "training" in "".join(shown)
    wait_until(lambda: not admin.rows("SELECT FROM madlib.progress WHERE model = 'py endless'"))
    assert "py endless" not in list(db.models().model)
