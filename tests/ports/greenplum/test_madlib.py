import numpy as np
import pytest

from support.madlib import SGD, call, load, unpacked, weights_of
from support.softmax import NETWORK, START, check_hopping, descend, shards_of
from support.sql import columns, refused

pytestmark = pytest.mark.greenplum

POINTS = """
    CREATE TABLE points AS SELECT id, ARRAY[sin(id), cos(3 * id), id / 500.0]::real[] AS x, (sin(id) > 0)::int AS y
    FROM generate_series(1, 500) id DISTRIBUTED BY (id)
"""


@pytest.fixture(scope="module")
def points(analyst):
    analyst.run(POINTS)
    return "points"


@pytest.fixture(autouse=True)
def _rolled_back(analyst, points):
    analyst.run("BEGIN")
    yield
    analyst.run("ROLLBACK")


def pack(client, output="packed", buffer_size=None, rules=None):
    call(client, "training_preprocessor_dl", "points", output, "y", "x", buffer_size, 1, None, rules)


def homes(client, table):
    return [content for (content,) in client.rows(f"SELECT gp_segment_id FROM {table} ORDER BY buffer_id")]


def test_buffers_are_dealt_to_the_segments_in_turn(analyst, segments):
    pack(analyst, buffer_size=60)

    count = segments * -(-500 // (60 * segments))
    size, x, y = -(-500 // count), unpacked(analyst, "packed", "x"), unpacked(analyst, "packed", "y", np.int16)
    assert columns(analyst, "packed")[0] == ("__dist_key__", "integer")
    assert homes(analyst, "packed") == [id % segments for id in range(-(-500 // size))]
    assert analyst.value("SELECT count(DISTINCT __dist_key__) FROM packed") == segments
    assert {rows for (rows,) in analyst.rows("SELECT x_shape[1] FROM packed ORDER BY buffer_id")[:-1]} == {size}
    assert sorted(np.rint(x[:, 2] * 500)) == list(range(1, 501))
    assert list(x[:, 2]) != sorted(x[:, 2])
    assert (y.argmax(axis=1) == (x[:, 0] > 0)).all()
    assert analyst.rows("SELECT buffer_size, distribution_rules FROM packed_summary") == [(size, "all_segments")]


def test_a_table_of_dbids_chooses_the_segments(analyst):
    dbid = analyst.value("SELECT dbid FROM gp_segment_configuration WHERE content = 1 AND role = 'p'")
    analyst.run("CREATE TABLE chosen AS SELECT %s AS dbid", dbid)

    pack(analyst, buffer_size=100, rules="CHOSEN")
    call(analyst, "validation_preprocessor_dl", "points", "held", "y", "x", "packed", None, "chosen")

    assert (homes(analyst, "packed"), homes(analyst, "held")) == ([1] * 5, [1])
    assert analyst.rows("SELECT distribution_rules, __internal_gpu_config__ FROM packed_summary") == [([dbid], [1])]


@pytest.mark.parametrize(
    ("rows", "sqlstate", "fragment"),
    [
        ("SELECT 9999 AS dbid", "22023", "no primary segment's"),
        ("SELECT dbid FROM gp_segment_configuration, generate_series(1, 2) WHERE content = 0", "22023", "dbid"),
        ("SELECT 2 AS content", "42703", '"dbid" does not exist'),
    ],
)
def test_faulty_table_of_dbids_is_refused(analyst, rows, sqlstate, fragment):
    analyst.run(f"CREATE TABLE chosen AS {rows}")

    with refused(sqlstate, fragment):
        pack(analyst, rules="chosen")


@pytest.mark.parametrize("asked_by", ["gpu_segments", "use_gpus"])
def test_gpus_are_never_replaced_by_the_cpu(analyst, asked_by):
    if analyst.rows("SELECT 1 FROM madlib.devices WHERE type = 'gpu'"):
        pytest.skip("the cluster has a GPU")
    pack(analyst)
    id = load(analyst, NETWORK)
    calls = {
        "gpu_segments": ("training_preprocessor_dl", "points", "other", "y", "x", None, 1, None, "gpu_segments"),
        "use_gpus": ("madlib_keras_fit", "packed", "model", "architectures", id, SGD, None, 1, True),
    }

    with refused("55000", "GPU"):
        call(analyst, *calls[asked_by])


@pytest.mark.parametrize("removed", ["gp_segment_id = 0 AND buffer_id > 0", "gp_segment_id = 0"])
def test_merged_weights_equal_an_independent_calculation(analyst, removed):
    pack(analyst, buffer_size=50)
    analyst.run(f"DELETE FROM packed WHERE {removed}")
    shards = shards_of(analyst, "packed", "gp_segment_id")
    weights, velocities = START, {content: [0, 0] for content in shards}
    for _ in range(3):
        trained = {}
        for content, buffers in shards.items():
            own, velocities[content] = descend(weights, velocities[content], buffers)
            trained[content] = np.concatenate(own, axis=None)
        rows = [sum(len(x) for x, _ in buffers) for buffers in shards.values()]
        expected = np.average(list(trained.values()), axis=0, weights=rows)
        weights = [expected[:6].reshape(3, 2), expected[6:]]
    compile = "loss=categorical_crossentropy, optimizer=SGD(lr=0.1, momentum=0.9)"
    shared = "architectures", load(analyst, NETWORK, START), compile, "batch_size=16, shuffle=False"

    call(analyst, "madlib_keras_fit", "packed", "model", *shared, 3)
    call(analyst, "madlib_keras_fit", "packed", "resumed", *shared, 2)
    call(analyst, "madlib_keras_fit", "packed", "resumed", *shared, 1, False, None, None, True)

    assert weights_of(analyst, "model") == pytest.approx(expected, abs=1e-5)
    assert weights_of(analyst, "resumed") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("removed", ["gp_segment_id = 0 AND buffer_id > 0", "gp_segment_id = 0"])
def test_a_hopped_model_equals_one_trained_on_the_segments_in_that_order(analyst, removed):
    pack(analyst, buffer_size=50)
    analyst.run(f"DELETE FROM packed WHERE {removed}")

    check_hopping(analyst, "packed", "gp_segment_id")


@pytest.mark.parametrize(("method", "params", "count"), [("hyperband", "R=3", 5), ("hyperopt", "num_configs=3", 3)])
def test_automls_best_model_can_be_evaluated_scored_and_imported(analyst, method, params, count):
    pack(analyst)
    grid = (
        "{'loss': ['bce'], 'metrics': ['categorical_accuracy'], 'optimizer_params_list': [{'lr': [0.1, 0.3, 'log']}]}"
    )
    arguments = "packed", "tried", "architectures", "best", [load(analyst, NETWORK)], grid, "{'epochs': [2]}"

    call(analyst, "madlib_keras_automl", *arguments, method, params, 1)
    key = analyst.value("SELECT mst_key FROM best")
    call(analyst, "madlib_keras_evaluate", "tried", "packed", "measured", False, key)
    call(analyst, "madlib_keras_predict", "tried", "points", "id", "x", "chosen", "response", False, key)
    analyst.run("SELECT madlib.import_madlib_model('best', 'tried', %s)", key)

    loss, accuracy = analyst.rows("SELECT loss, metric FROM measured")[0]
    assert analyst.rows("SELECT count(*), min(training_loss_final) FROM tried_info") == [(count, pytest.approx(loss))]
    assert accuracy > 0.9
    for answers in ("class_value FROM chosen JOIN points USING (id)", "madlib.predict('best', p) FROM points p"):
        right = analyst.value(f"SELECT avg((answer::int = y)::int)::float8 FROM (SELECT y, {answers}) a(y, answer)")
        assert right == pytest.approx(accuracy)


def test_selection_tables_are_numbered_in_order(analyst):
    arguments = "architectures", "listed", [load(analyst, NETWORK)], "{'loss': ['mse'], 'optimizer': ['SGD']}"

    call(analyst, "generate_model_configs", *arguments, "{'epochs': [1, 2, 3]}")
    call(analyst, "generate_model_configs", *arguments, "{'epochs': [3, 4, 5]}")
    call(analyst, "hyperband_schedule", "schedule", 3)

    assert analyst.rows("SELECT mst_key, fit_params FROM listed ORDER BY 1") == [
        (n, f"epochs={n}") for n in range(1, 6)
    ]
    assert analyst.rows("SELECT * FROM schedule ORDER BY s, i") == [(0, 0, 2, 3), (1, 0, 3, 1), (1, 1, 1, 3)]


def test_fit_evaluate_and_predict_agree(analyst):
    pack(analyst)
    call(analyst, "validation_preprocessor_dl", "points", "held", "y", "x", "packed")
    id = load(analyst, NETWORK)

    call(analyst, "madlib_keras_fit", "packed", "model", "architectures", id, SGD, "epochs=3", 5, False, "held")
    call(analyst, "madlib_keras_evaluate", "model", "held", "measured")
    call(analyst, "madlib_keras_predict", "model", "points", "id", "x", "ranked", "prob")

    accuracy = analyst.value("SELECT metric FROM measured")
    right = "SELECT avg((class_value::int = y)::int)::float8 FROM ranked JOIN points USING (id) WHERE rank = 1"
    assert accuracy > 0.9
    assert analyst.value(right) == pytest.approx(accuracy)
    assert analyst.value("SELECT validation_metrics_final FROM model_summary") == pytest.approx(accuracy)
    assert analyst.value("SELECT count(*) FROM ranked") == 1000


def test_a_superusers_custom_metric_runs_on_the_segments(admin, analyst):
    call(admin, "load_top_k_accuracy_function", "objects", 2)
    pack(analyst)
    compile = "loss=categorical_crossentropy, optimizer=SGD(), metrics=[top_2_accuracy]"
    arguments = "packed", "model", "architectures", load(analyst, NETWORK), compile, None, 1

    call(analyst, "madlib_keras_fit", *arguments, *[None] * 6, "objects")

    assert analyst.value("SELECT training_metrics_final FROM model_summary") == 1


@pytest.mark.parametrize("grouping", [None, "id"])
@pytest.mark.parametrize("replace", [False, True])
def test_a_split_has_the_sizes_asked_for(analyst, grouping, replace):
    analyst.run("CREATE VIEW tens AS SELECT id AS row_id, id % 10 AS id, x FROM points")

    call(analyst, "train_test_split", "tens", "parts", 0.8, None, grouping, None, replace, True)
    call(analyst, "train_test_split", "tens", "marked", 0.5, 0.2, grouping, "row_id", replace)

    train, test = ([id for (id,) in analyst.rows(f"SELECT row_id FROM parts_{part}")] for part in ("train", "test"))
    assert (len(train), len(test)) == (400, 100)
    assert (sorted(train + test) == list(range(1, 501))) != replace
    assert columns(analyst, "parts_test")[-1] == ("x", "real[]")
    assert analyst.rows("SELECT split, count(*) FROM marked GROUP BY 1 ORDER BY 1") == [(0, 100), (1, 250)]
    assert not grouping or analyst.rows("SELECT count(*) FROM parts_test GROUP BY id") == [(10,)] * 10


def test_an_architecture_table_goes_with_its_last_row(analyst):
    load(analyst, "{}", table="brief")

    call(analyst, "delete_keras_model", "brief", 1)

    assert analyst.rows("SELECT 1 FROM pg_tables WHERE tablename = 'brief'") == []
