"""MADlib's models score on ONNX Runtime, from conversions that the catalog keeps."""

from contextlib import contextmanager

import pytest

from support.madlib import SGD, call, load
from support.sql import dense, refused, sequential, workers

BYOM = "madlib_keras_predict_byom"


@contextmanager
def another_connection(server, user):
    with server.connect() as client:
        client.run(f"SET search_path = {user.value('SHOW search_path')}")
        yield client


def cached(admin):
    """Returns the table and the key of each conversion of this test's tables."""
    return admin.rows(
        """SELECT split_part(model_table, '"', 4), model_key FROM pgfit_models.conversions
           WHERE split_part(model_table, '"', 2) = current_schema() ORDER BY 1, 2"""
    )


def probabilities(client, table):
    return [prob for (prob,) in client.rows(f"SELECT prob FROM {table} ORDER BY id, class_name, class_value")]


def test_a_trained_model_scores_as_keras_does_with_no_worker(server, user):
    call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 1, SGD, "", 1)
    call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 1, SGD, "", 1, None, None, None, True)
    user.run("SET pgfit.segments = 2")
    call(user, "madlib_keras_predict", "m", "flowers", "id", "x", "by_keras")
    user.run("RESET pgfit.segments")

    with another_connection(server, user) as fresh:
        call(fresh, "madlib_keras_predict", "m", "flowers", "id", "x", "by_onnx")
        assert workers(fresh) == []
    assert probabilities(user, "by_onnx") == pytest.approx(probabilities(user, "by_keras"), abs=1e-6)


def test_only_the_best_of_several_models_is_converted_in_advance(user, admin):
    compiles = [SGD.replace("0.1", "0.0001"), SGD]
    call(user, "load_model_selection_table", "starts", "selection", [1], compiles, ["epochs=5"])
    call(user, "madlib_keras_fit_multiple_model", "flowers_packed", "m", "selection", 1)
    assert cached(admin) == [("m", 2)]

    for key in (1, 2):
        call(user, "madlib_keras_predict", "m", "flowers", "id", "x", f"out_{key}", "prob", False, key)
    assert cached(admin) == [("m", 1), ("m", 2)]


def test_a_conversion_follows_the_weights_and_goes_with_its_model(server, user, admin):
    network = sequential([1], dense(1))
    user.run("CREATE TABLE one AS SELECT 1 AS id, 1 AS x")
    for table in ("dropped", "kept"):
        load(user, network, [[len(table)], [0]], table)
    call(user, BYOM, "dropped", 1, "one", "id", "x", "first")
    user.run("DROP TABLE dropped")
    call(user, BYOM, "kept", 1, "one", "id", "x", "before")
    user.run("UPDATE kept SET model_weights = madlib.convert_array_to_bytea(ARRAY[3, 2]::real[])")
    call(user, BYOM, "kept", 1, "one", "id", "x", "after")

    with another_connection(server, user) as fresh:
        call(fresh, BYOM, "kept", 1, "one", "id", "x", "again")
        assert workers(fresh) == []
    assert [probabilities(user, table) for table in ("first", "before", "after", "again")] == [[7], [4], [5], [5]]
    assert cached(admin) == [("kept", 1)]
    call(user, "delete_keras_model", "kept", 1)
    assert cached(admin) == []


def test_a_conversion_waits_for_no_other_transaction(user, admin):
    user.run("CREATE TABLE one AS SELECT 1 AS id, 1 AS x")
    load(user, sequential([1], dense(1)), [[11], [0]])
    call(user, BYOM, "architectures", 1, "one", "id", "x", "before")
    admin.run("BEGIN; DELETE FROM pgfit_models.conversions")
    try:
        user.run("UPDATE architectures SET model_weights = madlib.convert_array_to_bytea(ARRAY[12, 0]::real[])")
        user.run("SET lock_timeout = '1s'")
        call(user, BYOM, "architectures", 1, "one", "id", "x", "after")
    finally:
        admin.run("ROLLBACK")
        user.run("RESET lock_timeout")

    assert probabilities(user, "after") == [12]


def test_a_code_beyond_an_embedding_is_a_clear_error(user):
    embedding = "Embedding", {"input_dim": 3, "output_dim": 1}
    load(user, sequential([1], embedding, ("Flatten", {})), [[5, 6, 7]])
    user.run("CREATE TABLE codes AS SELECT id FROM generate_series(0, 2) id")

    call(user, BYOM, "architectures", 1, "codes", "id", "(id)", "known")

    assert probabilities(user, "known") == [5, 6, 7]
    with refused("38000", "ONNX Runtime could not run the model"):
        call(user, BYOM, "architectures", 1, "codes", "id", "id + 1", "unknown")


def test_no_role_reads_or_plants_a_conversion(user):
    for statement in ("SELECT * FROM", "DELETE FROM"):
        with refused("42501", "permission denied", hint=False):
            user.run(f"{statement} pgfit_models.conversions")
    with refused("42501", "permission denied", hint=False):
        user.run("INSERT INTO pgfit_models.conversions VALUES ('', '', '', 0, '[]', '')")


def test_several_inputs_and_outputs_score_with_no_worker(server, user):
    def layer(kind, name, inbound, **config):
        nodes = [[[inbound, 0, 0, {}]]] if inbound else []
        return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": nodes}

    layers = [layer("InputLayer", name, None, batch_input_shape=[None, 1]) for name in "ab"]
    layers += [layer("Dense", "p", "a", units=1), layer("Dense", "q", "b", units=1)]
    ends = {"input_layers": [["a", 0, 0], ["b", 0, 0]], "output_layers": [["p", 0, 0], ["q", 0, 0]]}
    load(user, {"class_name": "Model", "config": {"name": "network", "layers": layers, **ends}}, [2, 0, 3, 0])
    user.run("CREATE TABLE pair AS SELECT 1 AS id, 10 AS a, 100 AS b")
    arguments, rest = (BYOM, "architectures", 1, "pair", "id", "a, b"), ("prob", False, None, 1, 2)
    call(user, *arguments, "first", *rest)

    with another_connection(server, user) as fresh:
        call(fresh, *arguments, "again", *rest)
        assert workers(fresh) == []
    assert probabilities(user, "again") == [20, 300]
