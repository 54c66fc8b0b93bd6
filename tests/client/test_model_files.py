import io
import zipfile

import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import pgfit
from pgfit.client import model_files
from pgfit.modules.exchange.bundle import Bundle, Facts
from pgfit.modules.model.serialization import pack_arrays, unpack_arrays
from pgfit.modules.model.version import Version
from pgfit.modules.prior_fitted.kinds import PRIOR_FITTED
from support.commands import complaint_of, output_of
from support.sql import refused

MIXED = """
    SELECT setseed(0.5);
    CREATE TABLE travelling AS
    SELECT id, CASE WHEN id % 7 > 0 THEN random() END AS "Amount", (ARRAY['a', 'b', NULL])[1 + id % 3] AS kind,
        nullif(id % 40, 0) AS shop, id % 2 = 0 AS even, timestamptz '2024-01-01 00:00Z' + id * interval '31 h' AS seen,
        date '2020-01-01' + id AS day, time '00:00' + id * interval '7 min' AS clock, id * interval '1 min' AS took,
        ARRAY[random(), random()] AS pair, (ARRAY['<x>', 'y', 'z'])[1 + id % 3] AS label,
        'the ' || (ARRAY['red', 'green', 'blue'])[1 + id % 3] || ' parcel number ' || id AS note
    FROM generate_series(1, 240) id
"""


@pytest.fixture(scope="module")
def db(dsn):
    """All that needs Keras in the server goes through this one connection."""
    with pgfit.connect(dsn, progress=False) as connection:
        yield connection


@pytest.fixture(scope="module")
def fitted(db):
    db.query(MIXED)
    return db.fit("travelling", "travelling", "label", columns={"shop": "category", "note": "text"}, epochs=2).model


@pytest.fixture(scope="module")
def bundle(db, fitted):
    return bytes(db.query("SELECT madlib.export_model(%s)", [fitted]).iat[0, 0])


def changed(bundle, name, change):
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(bundle)) as old, zipfile.ZipFile(output, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return output.getvalue()


@pytest.mark.parametrize("suffix", [".pgfit", ".onnx", ".keras"])
def test_raw_rows_scored_outside_give_the_answers_of_sql(db, fitted, command, tmp_path, suffix):
    rows, expected = db.query("TABLE travelling"), db.predict_proba(fitted, "travelling")
    output_of(command("export", fitted, path := tmp_path / f"model{suffix}"))

    model = pgfit.load_model(path)

    assert rows.shop.dtype == float
    assert abs(model.predict_proba(rows.rename(columns=str.upper)) - expected).to_numpy().max() < 1e-5
    assert list(model.predict(rows)) == list(db.predict(fitted, rows).prediction)
    inputs = model.encode(rows)
    if suffix == ".keras":
        assert np.allclose(keras.saving.load_model(path)(inputs), expected[["<x>", "y", "z"]], atol=1e-5)
    if suffix == ".onnx":
        named = {f"input_{place}": values for place, values in enumerate(inputs)}
        (found,) = onnxruntime.InferenceSession(path).run(["output_0"], named)
        assert np.allclose(found, expected[["<x>", "y", "z"]], atol=1e-5)


@pytest.fixture(scope="module")
def arrived(db, bundle):
    db.query("SELECT madlib.import_model('arrived', %s)", [changed(bundle, "parts/onnx", lambda _: b"my own")])
    return "arrived"


def test_a_bundle_moves_a_version_whole_but_its_onnx_is_made_anew(db, fitted, bundle, arrived):
    own = ["model", "created_at"]
    assert db.model_versions(arrived).drop(columns=own).equals(db.model_versions(fitted).drop(columns=own))
    assert db.training_log(arrived).drop(columns="model").equals(db.training_log(fitted).drop(columns="model"))
    assert np.allclose(db.predict_proba(arrived, "travelling"), db.predict_proba(fitted, "travelling"), atol=1e-6)
    again = db.query("SELECT madlib.export_model('arrived')").iat[0, 0]
    assert zipfile.ZipFile(io.BytesIO(again)).namelist() == zipfile.ZipFile(io.BytesIO(bundle)).namelist()


def test_the_report_of_an_imported_version_is_written(arrived, command, tmp_path):
    output_of(command("report", arrived, tmp_path / "page.html", "--source", "SELECT * FROM travelling LIMIT 30"))

    assert "&lt;x&gt;" in (tmp_path / "page.html").read_text()


def replaced(old, new):
    return lambda data: data.replace(old.encode(), new.encode(), 1)


@pytest.mark.parametrize(
    ("member", "change", "fragment"),
    [
        ("pgfit.json", replaced('"format": 2', '"format": 99'), "later release"),
        ("pgfit.json", replaced('"metrics": {', '"metrics": {"x": "<b>", '), "metrics cannot be"),
        ("pgfit.json", replaced('"source"', '"created_by": "postgres", "source"'), "created_by"),
        ("parts/architecture", replaced('"class_name": "InputLayer"', '"class_name": "Lambda"'), "Lambda"),
        ("parts/weights", lambda data: data[:-4], "network is damaged"),
        ("parts/weights", lambda data: pack_arrays(unpack_arrays(data)[::-1]), "do not match"),
        ("parts/weights", lambda data: pack_arrays([a * np.nan for a in unpack_arrays(data)]), "not finite"),
        ("parts/encoding", replaced('"type": "text"', '"type": "text; DROP TABLE t"'), "no name of a type"),
        ("parts/encoding", replaced('"number"', '"pg_sleep"'), "reading cannot be"),
        ("parts/encoding", replaced('"center": [', '"center": [0, '), "encoding is damaged"),
        ("parts/encoding", replaced('"center": [', '"center": [NaN, '), "center cannot be"),
        ("parts/encoding", replaced('"shape": [', '"shape": [100000000, '), "values per row"),
        ("parts/encoding", replaced('"labels": [', '"labels": ["w", '), "does not suit"),
        ("parts/encoding", replaced('"Numbers"', '"Popen"'), "encoding is damaged"),
    ],
)
def test_the_server_trusts_nothing_in_a_bundle(db, bundle, member, change, fragment):
    with pytest.raises(pgfit.UserError, match=fragment):
        db.query("SELECT madlib.import_model('refused', %s)", [changed(bundle, member, change)])


def test_exchange_keeps_to_a_models_rights(stranger, fitted, bundle):
    with refused("42501", "permission denied"):
        stranger.run("SELECT madlib.export_model(%s)", fitted)
    with refused("42501", fitted):
        stranger.run("SELECT madlib.import_model(%s, %s)", fitted, bundle)
    with refused("22000", "damaged"):
        stranger.run("SELECT madlib.import_model('junk', 'junk')")


@pytest.mark.parametrize("suffix", [".keras", ".onnx"])
def test_a_prior_fitted_model_is_not_written_without_its_context(tmp_path, suffix):
    path, bundle = tmp_path / f"model{suffix}", Bundle(Version({"onnx": b""}, PRIOR_FITTED), Facts(source="t"))

    with pytest.raises(pgfit.UserError, match="more than a network"):
        model_files.writer(path)(bundle, path)


def branches(library):
    """Its two branches have weights of one shape, so that a mix-up would show only in the answers."""
    values = library.Input((3,))
    left, right = (library.layers.Dense(4, activation=name)(values) for name in ("tanh", "hard_sigmoid"))
    inner = library.Sequential([library.Input((4,)), library.layers.BatchNormalization(), library.layers.Dense(3)])
    model = library.Model(values, library.layers.Softmax()(inner(library.layers.Subtract()([right, left]))))
    model.set_weights([np.random.default_rng(i).random(w.shape) for i, w in enumerate(model.get_weights())])
    model.compile("adam", "categorical_crossentropy")
    return model


@pytest.mark.slow_after(1)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", ["keras", "tf_keras"])
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_model_trained_elsewhere_keeps_its_answers(db, tmp_path, library, suffix):
    model, rows = branches(__import__(library)), pd.DataFrame(np.eye(3) * 9, columns=["a", "b", "c"])
    model.save(path := str(tmp_path / f"model{suffix}"))

    db.import_model("elsewhere", path, features=rows.columns, labels=[30, 10, 20], target="y", scale=2, offset=1)

    expected = np.array(model((rows.to_numpy() - 1) / 2))
    assert np.allclose(db.predict_proba("elsewhere", rows)[["30", "10", "20"]], expected, atol=1e-5)
    assert list(db.predict("elsewhere", rows).prediction) == [[30, 10, 20][i] for i in expected.argmax(axis=1)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_file_that_holds_code_is_refused_unrun(command, tmp_path, suffix):
    mark = str(tmp_path / "ran")
    layer = keras.layers.Lambda(lambda x, mark=mark: open(mark, "w").close() or x, output_shape=(1,))
    keras.Sequential([keras.Input((1,)), layer]).save(path := tmp_path / f"model{suffix}")
    (tmp_path / "ran").unlink(missing_ok=True)

    assert "Lambda" in complaint_of(command("import", path, "--features", "x"))
    assert not (tmp_path / "ran").exists()


def test_what_is_missing_from_an_import_is_named(command, tmp_path):
    branches(keras).save(path := tmp_path / "model.keras")
    (tmp_path / "labels.txt").write_text("\ufeffa\r\n\r\nb\r\n")
    (tmp_path / "cut.keras").write_bytes(path.read_bytes()[:-99])

    assert "takes 3 values, but 0 columns" in complaint_of(command("import", path))
    labels = ["--features", "a, b, c", "--labels-file", tmp_path / "labels.txt"]
    assert "has 2 different labels" in complaint_of(command("import", path, *labels))
    assert "damaged" in complaint_of(command("import", tmp_path / "cut.keras"))
    assert '".pgfit"' in complaint_of(command("import", tmp_path / "model.onnx"))
    assert "does not exist" in complaint_of(command("export", "absent", path))
    assert zipfile.is_zipfile(path)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.slow
def test_a_resnet_is_imported_and_its_head_fine_tuned(db, tmp_path):
    keras.utils.set_random_seed(0)
    resnet = keras.applications.ResNet50(weights=None, include_top=False, input_shape=(32, 32, 3))
    # The stem and the first of its four stages have every kind of layer, and a hundredth of the weights.
    base = keras.Model(resnet.input, resnet.get_layer("conv2_block3_out").output, name="base")
    model = keras.Sequential([base, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2, "softmax")])
    pixels = np.random.default_rng(0).integers(0, 60, (12, 32, 32, 3), np.uint8)
    pixels[::2, ..., 0] += 190
    pixels[1::2, ..., 2] += 190
    photos = pd.DataFrame({"photo": map(png, pixels), "label": ["red", "blue"] * 6})

    db.import_model("resnet head", model, features="photo", labels=["red", "blue"], scale=255)
    before = db.predict_proba("resnet head", photos)
    tuning = {"epochs": 30, "validation_fraction": 0, "compile_params": "optimizer=Adam(lr=0.05)"}
    fitted = db.fit("resnet head", photos, "label", warm_start=True, freeze=["base"], **tuning)
    db.export_model("resnet head", tmp_path / "tuned.keras")

    assert np.allclose(before[["red", "blue"]], model(pixels / 255), atol=1e-5)
    assert fitted.metrics["training_accuracy"] == 1
    assert fitted.metrics["training_loss"] < 0.3
    tuned = keras.saving.load_model(tmp_path / "tuned.keras").get_weights()
    same = [np.array_equal(old, new) for old, new in zip(model.get_weights(), tuned, strict=True)]
    assert same == [True] * len(base.weights) + [False, False]
