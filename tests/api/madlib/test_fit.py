import numpy as np
import pytest
import tf_keras
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support.madlib import SGD, call, flat, load, unpacked, weights_of
from support.sql import dense, refused, sequential

IN_ORDER = "batch_size=8, shuffle=False"


def train(user, model, compile_params=SGD, fit_params=IN_ORDER, iterations=2, *rest):
    call(user, "madlib_keras_fit", "flowers_packed", model, "starts", 1, compile_params, fit_params, iterations, *rest)
    return weights_of(user, model)


def keras_2_model(user):
    model = tf_keras.Sequential([tf_keras.layers.Dense(3, "softmax", input_shape=(2,))])
    start = weights_of(user, "starts")
    model.set_weights([start[:6].reshape(2, 3), start[6:]])
    return model


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("optimizer", "arguments", "fit"),
    [
        ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": False, "decay": 0.01}, {"epochs": 2}),
        ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}, {"class_weight": {0: 1, 1: 5, 2: 0.5}}),
        ("RMSprop", {"lr": 0.01, "decay": 1e-3}, {"steps_per_epoch": 2}),
        ("RMSprop", {"centered": True}, {}),
        ("RMSprop", {"momentum": 0.5}, {}),
        ("Adam", {"lr": 0.01, "amsgrad": True}, {"validation_split": 0.25}),
        ("Adamax", {}, {"epochs": 3, "initial_epoch": 1}),
        ("Nadam", {}, {}),
        ("Adagrad", {"lr": 0.1}, {}),
        ("Adadelta", {"lr": 1.0}, {}),
        ("Ftrl", {"learning_rate": 0.1}, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The `lr` argument")
def test_training_equals_one_keras_2_fit_per_buffer(user, optimizer, arguments, fit):
    model = keras_2_model(user)
    model.compile(getattr(tf_keras.optimizers.legacy, optimizer)(**arguments), "categorical_crossentropy")
    x, y = unpacked(user, "flowers_packed", "x"), unpacked(user, "flowers_packed", "y", np.int16)
    for start in [0, 30, 60] * 2:
        model.fit(x[start : start + 30], y[start : start + 30], batch_size=8, shuffle=False, verbose=0, **fit)
    written = [", ".join(f"{key}={value}" for key, value in items.items()) for items in (arguments, fit)]

    weights = train(
        user,
        "m",
        f"loss=categorical_crossentropy, optimizer={optimizer.lower()}({written[0]}),",
        f"{IN_ORDER}, {written[1]}",
    )

    np.testing.assert_allclose(weights, np.frombuffer(flat(model.get_weights()), np.float32), atol=1e-4)


def test_a_failed_fit_leaves_nothing_for_the_next(user):
    with refused("42704", "no model_id"):
        call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 9, SGD, None, 1)
    train(user, "earlier")

    weights = train(user, "m", "loss=mse, optimizer=SGD(lr=0), metrics=None")

    summary = user.one("SELECT * FROM m_summary")
    assert weights.tolist() == weights_of(user, "starts").tolist()
    assert summary["training_loss_final"] < 0.3
    assert (summary["loss_type"], summary["metrics_type"], summary["training_metrics"]) == ("mse", None, None)


def test_a_warm_start_goes_on_with_the_optimizers_state(user):
    adam = "loss=categorical_crossentropy, optimizer=Adam(lr=0.05)"
    whole = train(user, "whole", adam, IN_ORDER, 4)
    train(user, "halves", adam, IN_ORDER, 2)

    halves = train(user, "halves", adam, IN_ORDER, 2, None, None, 1, True)

    np.testing.assert_allclose(halves, whole, atol=1e-6)
    assert user.value("SELECT metrics_iters FROM halves_summary") == [1, 2]
    assert train(user, "halves", SGD, None, 1, None, None, None, True).tolist() != halves.tolist()


def test_frozen_layers_keep_their_weights_and_the_loss_includes_regularisation(user):
    layers = [
        tf_keras.layers.Dense(4, input_shape=(2,), trainable=False),
        tf_keras.layers.Dense(3, "softmax", kernel_regularizer="l2"),
    ]
    model = tf_keras.Sequential(layers)
    start = np.frombuffer(flat(model.get_weights()), np.float32)

    call(
        user,
        "madlib_keras_fit",
        "flowers_packed",
        "m",
        "architectures",
        load(user, model.to_json(), model.get_weights()),
        SGD,
        "",
        2,
    )

    weights = weights_of(user, "m")
    assert (weights == start).tolist() == [True] * 12 + [False] * 15
    model.set_weights([weights[:8].reshape(2, 4), weights[8:12], weights[12:24].reshape(4, 3), weights[24:]])
    model.compile(loss="categorical_crossentropy")
    expected = model.evaluate(
        unpacked(user, "flowers_packed", "x"), unpacked(user, "flowers_packed", "y", np.int16), verbose=0
    )
    assert user.value("SELECT training_loss_final FROM m_summary") == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "compile_params",
    [
        "loss='categorical_crossentropy', optimizer='SGD(lr=0.1)', metrics=['acc', 'mae'], weighted_metrics=['acc']",
        "loss=sparse_categorical_crossentropy, optimizer=sgd(lr=0.1), metrics=[sparse_categorical_accuracy]",
        "loss=CategoricalCrossentropy(label_smoothing=0), optimizer=SGD(0.1), metrics=[acc]",
    ],
)
def test_spellings_that_madlib_refused_mean_the_same(user, compile_params):
    measures = "SELECT training_loss_final, training_metrics_final FROM {}_summary"

    np.testing.assert_allclose(train(user, "m", compile_params), train(user, "plain"), atol=1e-5)

    assert user.rows(measures.format("m"))[0] == pytest.approx(user.rows(measures.format("plain"))[0], abs=1e-5)


def test_a_metric_is_taken_over_the_table_not_averaged_over_buffers(user):
    user.run("CREATE TABLE sorted AS SELECT x, ARRAY[(y = 'c')::int] AS y FROM flowers ORDER BY 2")
    call(user, "training_preprocessor_dl", "sorted", "shuffled", "y", "x")
    call(user, "validation_preprocessor_dl", "sorted", "one_class_each", "y", "x", "shuffled", 30)
    id = load(user, sequential([2], dense(1, "sigmoid")), [[3, 0], [-5]])

    call(
        user,
        "madlib_keras_fit",
        "shuffled",
        "m",
        "architectures",
        id,
        "loss=bce, optimizer=SGD(lr=0), metrics=[AUC]",
        None,
        1,
    )
    call(user, "madlib_keras_evaluate", "m", "one_class_each", "measured")

    assert user.value("SELECT metric FROM measured") == pytest.approx(1)


@pytest.mark.slow
def test_many_inputs_of_different_rank_and_many_outputs(user):
    user.run("CREATE TABLE wide AS SELECT *, ARRAY[x, x] AS image, x[1] AS a, y = 'a' AS p FROM flowers")
    inputs = [tf_keras.Input(shape) for shape in [(2, 2), (2,), *[(1,)] * 4]]
    joined = tf_keras.layers.Concatenate()([tf_keras.layers.Flatten()(input) for input in inputs])
    outputs = [tf_keras.layers.Dense(width, "softmax", name=f"out{i}")(joined) for i, width in enumerate([3, *[2] * 5])]
    id, independent = load(user, tf_keras.Model(inputs, outputs).to_json()), "image, x, a, a + 1, a + 2, a + 3"
    compile_params = "loss=categorical_crossentropy, optimizer=Adam(lr=0.05), metrics=[acc], loss_weights={'out0': 2}"

    call(user, "training_preprocessor_dl", "wide", "packed", "y, p, NOT p, id > 9, id > 19, id > 29", independent)
    call(user, "madlib_keras_fit", "packed", "m", "architectures", id, compile_params, "epochs=20", 2)
    call(user, "madlib_keras_predict", "m", "wide", "id", independent, "out", "response")

    summary = user.one("SELECT * FROM m_summary")
    accuracy = user.value(
        "SELECT avg((class_value = y)::int)::float8 FROM out JOIN wide USING (id) WHERE class_name = 'y'"
    )
    assert summary["num_classes"] == [3, 2, 2, 2, 2, 2]
    assert summary["training_metrics_final"] == pytest.approx(accuracy)
    assert accuracy > 0.8
    assert user.value("SELECT count(*) FROM out") == 6 * 90


def test_a_regression_on_scalar_columns_keeps_its_real_targets(user):
    user.run("CREATE TABLE line AS SELECT id, x[1] AS a, x[2] AS b, (x[1] / 4 - x[2] / 8)::float8 AS y FROM flowers")
    call(user, "training_preprocessor_dl", "line", "packed", "y", "a, b")
    id = load(user, sequential([2], dense(1)))

    call(
        user, "madlib_keras_fit", "packed", "m", "architectures", id, "loss=mse, optimizer=SGD(lr=0.2)", "epochs=100", 2
    )
    call(user, "madlib_keras_predict", "m", "line", "id", "a, b", "out", "response")
    user.run("SELECT madlib.import_madlib_model('line', 'm')")

    assert user.value("SELECT bool_and(class_value = '0' AND abs(prob - y) < 0.01) FROM out JOIN line USING (id)")
    assert user.value("SELECT max(abs(madlib.predict_value('line', l) - y)) FROM line l") < 0.01


def test_early_stopping_ends_the_iterations(user):
    fit_params = "callbacks=[EarlyStopping(monitor='val_loss', patience=2, min_delta=10)]"

    train(user, "m", SGD, fit_params, 50, False, "flowers_packed")

    assert user.value("SELECT metrics_iters FROM m_summary") == [3]


def test_a_diverged_loss_is_stored_as_nan(user):
    id = load(user, sequential([2], dense(3)))

    call(
        user,
        "madlib_keras_fit",
        "flowers_packed",
        "m",
        "architectures",
        id,
        "loss=mse, optimizer=SGD(lr=1e9)",
        "epochs=9",
        1,
    )

    assert np.isnan(user.value("SELECT training_loss_final FROM m_summary"))


def test_claiming_the_output_table_writes_nothing(user):
    user.run("BEGIN; SAVEPOINT claimed")
    with refused("42704", "no model_id 9"):
        call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 9, SGD, "epochs=1", 1)
    transaction = user.value("ROLLBACK TO claimed; SELECT txid_current_if_assigned()")
    user.run("ROLLBACK")

    assert transaction is None


@pytest.mark.parametrize(
    ("before", "output", "sqlstate", "fragment"),
    [
        ("SELECT", "absent.m", "3F000", "does not exist"),
        ("SELECT", "madlib.m", "42501", "permission denied"),
        ("SET TRANSACTION READ ONLY", "m", "25006", "read-only"),
        ("CREATE TYPE m AS ENUM ()", "m", "42710", "already exists"),
    ],
)
def test_an_output_that_cannot_be_created_is_refused_before_training(user, before, output, sqlstate, fragment):
    user.run(f"BEGIN; {before}")
    with refused(sqlstate, fragment, hint=False):
        call(user, "madlib_keras_fit", "flowers_packed", output, "starts", 1, SGD, "epochs=1", 1)
    user.run("ROLLBACK")

    assert not [notice for notice in user.notices if "iteration" in notice]


def test_tensorboard_is_for_superusers_and_its_reader_opens_the_files(user, admin, server):
    folder = server.log.with_name("events")
    fit_params = f"callbacks=[TensorBoard(log_dir='{folder}', histogram_freq=2, write_graph=True)]"

    with refused("42501", "superuser"):
        train(user, "m", SGD, fit_params)
    assert not list(folder.parent.glob("events*"))
    train(admin, "m", SGD, fit_params, 3, False, "flowers_packed", 1)

    training, validation = (EventAccumulator(f"{folder}0/{side}").Reload() for side in ("train", "validation"))
    assert [event.step for event in training.Scalars("epoch_loss")] == [1, 2, 3]
    assert [event.step for event in training.Histograms("weights/0")] == [2]
    losses = [event.value for event in validation.Scalars("epoch_loss")]
    assert losses == pytest.approx(admin.value("SELECT validation_loss FROM m_summary"))


@pytest.mark.parametrize(
    ("changes", "sqlstate", "fragment"),
    [
        ({0: ""}, "22004", "NULL/empty input table name"),
        ({0: "flowers"}, "42P01", "'flowers_summary' does not exist"),
        ({1: None}, "22004", "NULL/empty output table name"),
        ({2: None}, "22004", "NULL/empty input table name"),
        ({3: None}, "42704", "no model_id NULL"),
        ({2: "architectures", 3: 1}, "42804", "input shape"),
        ({2: "architectures", 3: 2}, "42804", "output of the model"),
        ({2: "architectures", 3: 3}, "22000", "weights do not match"),
        ({4: None}, "22023", "no loss"),
        ({4: "loss=mse"}, "22023", "no optimizer"),
        ({4: "loss=mse, optimizer=newton"}, "22023", "unknown optimizer"),
        ({4: "loss=mine, optimizer=sgd"}, "22023", 'unknown loss "mine"'),
        ({5: "batch=3"}, "22023", "batch_size"),
        ({5: "class_weight={7: 1}"}, "22023", "class number"),
        ({5: "callbacks=[EarlyStopping()]"}, "22023", "without validation rows"),
        ({6: 0}, "22023", "num_iterations"),
        ({8: "absent"}, "42P01", "'absent' does not exist"),
        ({9: 0}, "22023", "metrics_compute_frequency"),
        ({9: 3}, "22023", "from 1 to 2"),
        ({10: True}, "42P01", "'m' does not exist"),
        ({13: "absent"}, "42P01", "object table 'absent' does not exist"),
    ],
)
def test_bad_arguments_get_one_sentence_before_training(user, changes, sqlstate, fragment):
    (
        load(user, sequential([5], dense(3))),
        load(user, sequential([2], dense(4))),
        load(user, sequential([2], dense(3)), [[1]]),
    )
    arguments = dict(enumerate(["flowers_packed", "m", "starts", 1, SGD, None, 2, *[None] * 7])) | changes

    with refused(sqlstate, fragment):
        call(user, "madlib_keras_fit", *arguments.values())

    assert not any(notice.startswith("iteration") for notice in user.notices)


@pytest.mark.parametrize(
    ("damage", "fragment"),
    [("substr(x, 9)", "does not match its shape"), ("overlay(x PLACING '\\x0000c07f' FROM 1)", "NaN")],
)
def test_a_buffer_that_madlib_packed_wrongly_is_named(user, damage, fragment):
    user.run("CREATE TABLE bad AS TABLE flowers_packed; CREATE TABLE bad_summary AS TABLE flowers_packed_summary")
    user.run(f"UPDATE bad SET x = {damage} WHERE buffer_id = 1")

    with refused("22000", fragment):
        call(user, "madlib_keras_fit", "bad", "m", "starts", 1, SGD, None, 1)
