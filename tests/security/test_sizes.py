"""Absurd input is refused at once, and large weights are stored in pieces."""

import io
import json
import resource
import zipfile

import psycopg2
import pytest

from pgfit.ports.postgres.catalog.writing import PIECE_BYTES
from support.media import bomb
from support.sql import dense, descendants, evaluate, fit, sequential, workers
from support.stored import POINTS, SCORE, store

SPARE_MEMORY = 256 << 20


def zip_bomb():
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("pgfit.json", "w") as member,
    ):
        member.write(b"[" + b"[]," * 20_000_000 + b"0]")
    return buffer.getvalue()


def nested(depth):
    return '{"a": ' + "[" * depth + "]" * depth + "}"


FIT = "fit('absurd', 'absurd', 'y', {} => %s)"
GRID = "generate_model_configs('absurd_nets', 'absurd_list', '{1}', %s, '{}')"
TEN = list(range(1, 11))
ABSURD = {
    "a billion units": (FIT.format("architecture"), json.dumps(sequential([2], dense(10**9)))),
    "a billion weights": (FIT.format("architecture"), "[40000, 40000]"),
    "a million widths": (FIT.format("architecture"), str([1] * 10**6)),
    "blanks for widths": (FIT.format("architecture"), " " * 9000 + "x"),
    "a deep architecture": (FIT.format("architecture"), nested(10_000)),
    "deep options": (FIT.format("options"), nested(10_000)),
    "deep parameters": (FIT.format("compile_params"), "loss=" + "[" * 10_000 + "]" * 10_000),
    "a long sum": (FIT.format("fit_params"), "epochs=" + "1+" * 90_000 + "1"),
    "a long number": (FIT.format("options"), '{"epochs": 1e100000}'),
    "a deep space": ("create_study('absurd', %s)", nested(10_000)),
    "a space that Python can just read": ("create_study('absurd', %s)", nested(600)),
    "a deep row": ("predict('absurd', %s)", nested(10_000)),
    "a row that Python can just read": ("predict('absurd', %s)", nested(900).replace('"a"', '"x"')),
    "a grid of 10^12": (GRID, str({"optimizer": ["Adam"]} | dict.fromkeys("abcdefghijkl", TEN))),
    "a billion trials": ("tune('absurd', 'absurd', 'y', trials => %s)", 10**9),
    "a billion asked for": ("ask('absurd', %s)", 10**9),
    "a long expression": ("training_preprocessor_dl('absurd', 'absurd_packed', 'y', %s)", "x+" * 10**6),
    "a zip bomb": ("import_model('absurd', %s)", zip_bomb),
    "an image bomb": ("predict('absurd image', jsonb_build_object('photo', %s))", lambda: bomb(60_000, 60_000)),
}
# These are refused for their form, and the others for a limit.
MALFORMED = {
    **dict.fromkeys(("blanks for widths", "deep parameters", "a long sum"), "22023"),
    **dict.fromkeys(("a billion trials", "a billion asked for"), "22023"),
    "a deep row": "22P02",
    "a row that Python can just read": "42804",
}


@pytest.fixture(scope="module")
def capped(server, admin):
    """A connection and its coordinator, which has imported what it needs and can take little more memory."""
    with server.connect() as client:
        client.run(f"CREATE TABLE absurd AS SELECT * FROM {POINTS} p; SET statement_timeout = '60s'")
        client.run("SELECT madlib.load_keras_model('absurd_nets', %s)", json.dumps(sequential([1], dense(1))))
        client.value(SCORE, store(admin, "absurd"))
        store(admin, "absurd image", file="image")
        for function in ("fit(NULL, NULL, NULL)", "tune(NULL, NULL, NULL)", "ask(NULL)", "export_model(NULL)"):
            with pytest.raises(psycopg2.errors.NullValueNotAllowed):
                client.run(f"SELECT madlib.{function}")
        coordinator = descendants(client)[0]
        coordinator.rlimit(resource.RLIMIT_AS, (coordinator.memory_info().vms + SPARE_MEMORY,) * 2)
        yield client, coordinator


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_input_is_refused_within_a_second_of_work_and_little_memory(capped, name):
    (client, coordinator), (call, value) = capped, ABSURD[name]
    before = coordinator.cpu_times()

    with pytest.raises(psycopg2.Error) as caught:
        client.run(f"SELECT madlib.{call}", value() if callable(value) else value)

    assert caught.value.pgcode == MALFORMED.get(name, "54000"), str(caught.value)[:500]
    assert len(caught.value.diag.message_primary) < 300
    assert sum(coordinator.cpu_times()[:2]) - sum(before[:2]) < 1
    assert not workers(client)


@pytest.mark.slow
def test_weights_beyond_one_piece_are_stored_scored_and_checkpointed(admin, analyst):
    options = {"epochs": 1, "batch_size": 300, "keep_checkpoints": 1}
    network = sequential([1], dense(2048, "relu"), dense(2100, "relu"), dense(1, "sigmoid"))
    fit(
        analyst,
        "large",
        POINTS,
        "y",
        features=["x"],
        architecture=network,
        compile_params="optimizer=SGD",
        options=options,
    )

    for table in ("parts", "checkpoint_parts"):
        query = f"""SELECT max(length(data)), max(piece) FROM pgfit_models.{table} p
            JOIN pgfit_models.models m ON id = model_id WHERE m.name = 'large' AND p.name = 'weights'"""
        assert admin.rows(query) == [(PIECE_BYTES, 1)]
    measured = analyst.value("SELECT metrics FROM madlib.evaluate_checkpoints('large', %s)", POINTS)
    assert measured["loss"] == pytest.approx(evaluate(analyst, "large", POINTS)["loss"], rel=1e-4)
    analyst.run("SELECT madlib.drop_model('large')")
