"""Images through SQL."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.media import bar, bomb, image_file
from support.sql import dense, evaluate, fit, refused, sequential, train

KINDS = [("PNG", "L"), ("JPEG", "RGB"), ("PNG", "P"), ("PNG", "RGBA"), ("JPEG", "L")]


@pytest.fixture(scope="module")
def bars(analyst):
    """Each row has one picture twice: as a file of mixed size and kind, and as an array of 12 x 12."""
    random = np.random.default_rng(0)
    analyst.run("CREATE TABLE bars (id int PRIMARY KEY, photo bytea, pixels int[], digest bytea, upright bool)")
    for i in range(240):
        upright, side = bool(i % 2), int(random.integers(10, 15))
        photo = image_file(bar(random, upright, side, side), *KINDS[i % 5]) if i else None
        row = i, photo, bar(random, upright).tolist(), random.bytes(16), upright
        analyst.run("INSERT INTO bars VALUES (%s, %s, %s, %s, %s)", *row)
    return "bars"


@pytest.fixture(scope="module")
def photos(analyst, bars):
    analyst.notices.clear()
    fit(analyst, "photos", bars, "upright", exclude_columns=["pixels"], options={"epochs": 8})
    return "".join(analyst.notices)


def test_a_column_of_files_gets_a_convolutional_network_that_scores_without_tensorflow(analyst, photos):
    assert 'reading "photo" as images of 12 x 12 x 3' in photos
    assert 'left out "digest": it does not hold PNG or JPEG files' in photos
    assert evaluate(analyst, "photos", "bars")["accuracy"] > 0.95
    assert analyst.value("SELECT scorer FROM madlib.model_versions WHERE model = 'photos'") == "onnx"


@pytest.mark.parametrize("output", ["hex", "escape"])
@pytest.mark.parametrize("input", ["b", "to_jsonb(b)", "photo", "jsonb_build_object('photo', encode(photo, 'base64'))"])
def test_a_file_scores_alike_in_every_form(analyst, photos, input, output):
    analyst.run(
        """SELECT madlib.predict_table('photos', 'bars', 'bar_scores', options := '{"if_exists": "replace"}')"""
    )

    gap = analyst.value(
        f"SET LOCAL bytea_output = {output}; "
        f"SELECT max(abs(madlib.predict_proba('photos', {input}, true) - probability)) "
        "FROM bars b JOIN bar_scores USING (id) WHERE id < 12"
    )

    assert gap < 1e-5


def test_a_model_of_files_scores_arrays_of_any_size(analyst, photos):
    large = [bar(np.random.default_rng(1), upright, 16, 16).tolist() for upright in (False, True)]

    assert evaluate(analyst, "photos", "(SELECT pixels AS photo, upright FROM bars)")["accuracy"] > 0.95
    assert [analyst.value("SELECT madlib.predict('photos', %s)", pixels) for pixels in large] == ["false", "true"]


@pytest.mark.parametrize(
    ("content", "sqlstate", "fault"),
    [
        (image_file(np.eye(8), "GIF"), "22000", "cannot be decoded It is not a PNG or JPEG file"),
        (image_file(np.random.default_rng(0).integers(0, 255, (30, 30)))[:400], "22000", "cannot be decoded"),
        (b"", "22000", "cannot be decoded"),
        (bomb(8000, 8000), "54000", "is too large"),
        (bomb(60_000, 60_000), "54000", "is too large"),
    ],
    ids=["gif", "truncated", "empty", "large", "huge"],
)
def test_a_bad_file_is_refused_by_its_row(analyst, photos, content, sqlstate, fault):
    analyst.run("DROP TABLE IF EXISTS spoilt; CREATE TABLE spoilt AS SELECT id AS serial, photo, upright FROM bars")
    analyst.run("ALTER TABLE spoilt ADD PRIMARY KEY (serial); UPDATE spoilt SET photo = %s WHERE serial = 7", content)
    digest = analyst.value("SELECT md5(photo) FROM spoilt WHERE serial = 7")

    with refused(sqlstate, f'the image in column "photo" where serial = 7 {fault}'):
        fit(analyst, "spoilt", "spoilt", "upright")
    with refused(sqlstate, f"where serial = 7 {fault}"):
        analyst.run("SELECT madlib.predict_table('photos', 'spoilt', 'spoilt_scores')")
    with refused(sqlstate, f"where its md5 is {digest} {fault}"):
        evaluate(analyst, "photos", "(SELECT photo, upright FROM spoilt)")
    with refused(sqlstate, fault):
        analyst.run("SELECT madlib.predict('photos', %s)", json.dumps({"photo": base64.b64encode(content).decode()}))


@pytest.mark.slow
def test_large_files_after_a_run_of_nulls_are_not_read_all_at_once(server, photos):
    padded = "CASE WHEN i > 100 THEN photo || convert_to(repeat('x', 2000000 + i), 'UTF8') END"
    source = f"(SELECT {padded} AS photo, upright FROM generate_series(1, 250) i, bars WHERE id = 1)"

    with server.connect("analyst") as client:
        evaluate(client, "photos", source)
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{client.pid}/status").read_text())

    assert int(peak[1]) < 200_000


def test_an_augmented_run_on_arrays_resumes_to_the_same_weights(analyst, bars):
    options = {"augment": True, "epochs": 6, "segments": 1}
    source = "(SELECT id, pixels, upright FROM bars)"
    scores = "SELECT madlib.predict_proba(%s, b, true) FROM bars b ORDER BY id LIMIT 9"

    whole = fit(analyst, "bars_whole", source, "upright", options=options)
    train(analyst, "bars_parts", source, "upright", options=options | {"max_steps": 9})
    train(analyst, "bars_parts", source, "upright", options=options | {"resume": True})

    assert any('reading "pixels" as images of 12 x 12 x 1' in notice for notice in analyst.notices)
    assert whole["metrics"]["accuracy"] > 0.9
    assert analyst.rows(scores, "bars_parts") == analyst.rows(scores, "bars_whole")


@pytest.mark.slow
def test_files_are_stretched_to_the_input_of_a_keras_network(analyst, bars):
    network = sequential(
        (10, 10, 1),
        ("Rescaling", {"scale": 1 / 255}),
        ("Conv2D", {"filters": 8, "kernel_size": [3, 3], "activation": "relu"}),
        ("GlobalMaxPooling2D", {}),
        dense(1, "sigmoid"),
    )

    named = {"architecture": network, "compile_params": "optimizer=Adam(lr=0.05)", "options": {"epochs": 20}}
    result = fit(analyst, "own_cnn", bars, "upright", exclude_columns=["pixels"], **named)

    assert result["metrics"]["accuracy"] > 0.9


@pytest.mark.slow
def test_arrays_of_mixed_sizes_are_resized_in_two_segments(analyst, bars):
    source = "(SELECT id, CASE WHEN id % 3 = 0 THEN pixels[1:11][1:10] ELSE pixels END AS pixels, upright FROM bars)"

    with refused("2202E", '"image" to resize'):
        fit(analyst, "mixed_bars", source, "upright")
    options = {"image_size": [8, 6], "epochs": 12, "segments": 2}
    result = fit(analyst, "mixed_bars", source, "upright", options=options)

    assert any("as images of 8 x 6 x 1" in notice for notice in analyst.notices)
    assert result["metrics"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "sqlstate", "fragment"),
    [
        ({"image_size": 10**6}, "22023", "from 1 to 1024"),
        ({"image_size": [1, 2, 3]}, "22023", "a height and a width"),
        ({"image_size": 8}, "22023", "needs a column of images"),
        ({"augment": True}, "22023", "needs a column of images"),
        ({"augment": "flop"}, "22023", 'Perhaps you meant "flip"'),
        ({"columns": {"n": "image"}}, "42804", "cannot be read as an image"),
        ({"columns": {"digest": "image"}}, "22000", "not a PNG or JPEG file"),
    ],
)
def test_options_that_do_not_apply_are_refused(analyst, bars, options, sqlstate, fragment):
    columns = "digest" if "digest" in options.get("columns", ()) else "id % 7 AS n"

    with refused(sqlstate, fragment):
        fit(analyst, "no_bars", f"(SELECT {columns}, upright FROM bars)", "upright", options=options)
