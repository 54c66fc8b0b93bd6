"""Gives each parser damaged forms of good input. It may accept or refuse them, and nothing else.

PGFIT_FUZZ_ROUNDS sets how many each gets.
"""

import contextlib
import io
import json
import os
import random
import re
import struct
import zipfile
from types import SimpleNamespace

import psycopg2
import pytest

from pgfit.api.common import arguments
from pgfit.api.search import studies
from pgfit.api.training import fit_options
from pgfit.errors import UserError
from pgfit.modules.data.rows import Field
from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.madlib import automl
from pgfit.modules.deep_learning.madlib.configurations import cross_product
from pgfit.modules.deep_learning.madlib.grids import Grid
from pgfit.modules.deep_learning.madlib.ranking import PredictionType
from pgfit.modules.deep_learning.parameters import parse_compile_params, parse_fit_params
from pgfit.modules.exchange.bundle import Bundle
from pgfit.modules.prior_fitted.config import PretrainingConfig
from pgfit.modules.tuning import Search, Space
from pgfit.ports.postgres.bridge.names import TableName
from pgfit.ports.postgres.bridge.sql import Sql
from pgfit.ports.postgres.madlib.packed import _BufferPacker
from pgfit.ports.postgres.tables.columns import Column
from pgfit.ports.postgres.tables.packing import Packing
from support.sql import dense, sequential
from support.stored import STORED, store

ROUNDS = int(os.environ.get("PGFIT_FUZZ_ROUNDS", 400))
VALUES = [None, True, False, 0, 1, -1, 2, 0.5, -0.5, 1e-320, 1e15, 1e308, 2**31, 2**63, 10**400, "", " ", "a", "log"]
VALUES += ["nan", "1e999", "é\u2028", "Adam", "[1]", [], [[]], [None], [1, "a"], [0, 1], {}, {"a": {}}, {"low": 1}]
WORDS = [*map(repr, VALUES), *"()[]{},:='\"\\-.*#\n", "1e999", "1j", "b'a'", "'\\ud800'", "'\\0'", "...", "f()", "lr="]


def damaged(given, draw):
    """Changes one place of JSON, a word of a text, or a few bytes."""
    if isinstance(given, bytes):
        start = draw.randrange(len(given) + 1)
        word = draw.choice([b"", b"\0", b"\xff", *(struct.pack("i", n) for n in (0, 1, -1, 7, 2**30, 2**31 - 1))])
        return given[:start] + word + given[start + draw.choice([len(word), 1, 0]) :]
    if isinstance(given, str) and draw.random() < 0.9:
        words = re.findall(r"'[^']*'|[\w.]+|.", given) or [""]
        words[draw.randrange(len(words))] = draw.choice([*WORDS, *words, ""])
        return "".join(words)
    if not isinstance(given, dict | list) or not given or draw.random() < 0.1:
        return draw.choice(VALUES)
    changed, key = given.copy(), draw.choice(list(given) if isinstance(given, dict) else range(len(given)))
    if draw.random() < 0.1:
        del changed[key]
    else:
        changed[key] = damaged(given[key], draw)
    return changed


def variants(given, rounds=ROUNDS):
    for seed in range(rounds):
        draw, changed = random.Random(seed), given
        for _ in range(draw.choice([1, 1, 2, 3])):
            changed = damaged(changed, draw)
        if type(changed) is type(given):
            yield changed


def grid(text):
    made = Grid([1, 2], text, "{'batch_size': [4, 8], 'epochs': [1]}")
    for configuration in [*made.covering_set(), *made.sample(2, seed=0)]:
        parse_compile_params(configuration.compile_params)
    made.product()


def space(given):
    parsed = Space.parse(given)
    for strategy in ("random", "grid"):
        parsed.points(Search(space=parsed, strategy=strategy, seed=0).ask([], 2))


class Unasked:
    """Stands where Keras would be asked about a bundle that has passed all the checks before."""

    def __getattr__(self, name):
        raise UserError("passed")


def bundle(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    Bundle.unpack(buffer.getvalue()).admitted(SimpleNamespace(keras=Unasked()), print)


def members_of(file):
    with zipfile.ZipFile(STORED / f"{file}.pgfit") as archive:
        found = {name: archive.read(name) for name in archive.namelist() if "onnx" not in name}
    return {name: json.loads(data) if data.startswith(b'{"') else data for name, data in found.items()}


def column(family):
    return Column(name=family, family=family, type=family, base=family, base_oid=0)


FAMILIES = {"number": "float", "array": "array", "image": "bytea", "text": "text"}
PACKING = Packing(Sql("madlib"), {Field(family, reading): column(family) for reading, family in FAMILIES.items()})
PACKED = struct.pack("=5id5i2d", 1, 0, 701, 1, 1, 0.5, 1, 0, 701, 2, 1, 1, 2) + b"\0\0\0\2abtext\0"
SCALARS = Packing(Sql("madlib"), {Field("n", "number"): column("float"), Field("t", "text"): column("text")})
GROUP = 2 * struct.pack("=5id", 1, 0, 701, 1, 1, 0.5) + b"one\0\xff\0" + struct.pack("!q", 2)
BUFFERS = _BufferPacker(Sql(""), ["x", "y"], ((2,), (1,)), 1)
OPTIONS = {
    "epochs": 3,
    "columns": {"a": "log"},
    "augment": ["flip"],
    "image_size": [8, 8],
    "split_by": {"latest": "day"},
    "schedule": {"type": "step", "steps": 5, "factor": 0.5},
    "tensorboard": {"log_dir": "/x"},
    "freeze": ["a"],
}
PARSERS = {
    "compile_params": (
        parse_compile_params,
        "loss=Huber(delta=2.0), optimizer='SGD(0.1, nesterov=True)', metrics=[mae, AUC(curve='PR')], "
        "loss_weights={'a': 1}",
    ),
    "fit_params": (
        parse_fit_params,
        "epochs=3, initial_epoch=1, shuffle=True, class_weight={0: 1}, "
        "callbacks=[EarlyStopping(patience=2, mode='min')]",
    ),
    "lists": (lambda text: set(cross_product([1], [text, text], [""])), "optimizer='Adam(lr=0.1)', metrics=['a']"),
    "grid": (
        grid,
        "{'loss': ['mse'], 'metrics': ['mae'], 'optimizer_params_list': [{'optimizer': ['Adam', 'SGD(0.1)'], "
        "'lr': [0.001, 0.1, 'log']}, {'optimizer': ['SGD'], 'momentum': [0.9, 0.99, 'log_near_one']}]}",
    ),
    "hyperband": (lambda text: automl.method("hyperband", text, None), "R=6, eta=3, skip_last=0"),
    "hyperopt": (lambda text: automl.method("hyperopt", text, None), "num_configs=2, num_iterations=5, algorithm=tpe"),
    "pred_type": (lambda text: PredictionType.parse(text, None, None), "0.5"),
    "space": (
        space,
        {"a": [1, "b"], "b": {"low": 1, "high": 64, "log": True, "step": 2}, "c": {"low": 0.1, "high": 1, "step": 0.1}},
    ),
    "continuous space": (space, {"a": {"low": 0.001, "high": 1, "log": True}, "b": {"low": 1, "high": 9, "log": True}}),
    "options": (lambda given: arguments.options(given, fit_options.READERS), OPTIONS),
    "prior": (PretrainingConfig.parse, {"task": "regression"}),
    "widths": (fit_options.network, "[128, 64]"),
    "architecture": (lambda given: architecture.parse(json.dumps(given)), sequential([3], dense(2, "softmax"))),
    "table name": (TableName.parse, 'a."b c"'),
    "row": (lambda row: PACKING.unpack([PACKED, row]), PACKED),
    "group of rows": (SCALARS.unpack_group, GROUP),
    "bundle": (bundle, members_of("mixed")),
    "archive": (Bundle.unpack, (STORED / "small.pgfit").read_bytes()),
}


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_raises_only_our_own_errors(name):
    parse, good = PARSERS[name]
    refusals = 0
    for given in variants(good):
        try:
            parse(given)
        except UserError:
            refusals += 1
        except Exception as error:
            raise AssertionError(repr(given)[:1000]) from error

    assert refusals


@pytest.mark.parametrize("readers", [fit_options.READERS, studies.READERS], ids=["fit", "study"])
def test_any_value_of_any_option_is_read_or_refused(readers):
    refusals = set()
    for key in readers:
        for value in VALUES:
            try:
                arguments.options({key: value}, readers)
            except UserError:
                refusals.add(key)

    assert set(readers) - refusals <= {"baseline"}


def test_a_buffer_of_any_lengths_is_unpacked_or_refused():
    unpacked = []
    for count in (-1, 0, 1, 3, 2**31 - 1):
        for lengths in ((x, y) for x in range(26) for y in range(14)):
            with contextlib.suppress(UserError):
                BUFFERS.unpack([struct.pack("!4i", 0, count, *lengths) + bytes(sum(lengths))])
                unpacked.append((count, *lengths))

    assert unpacked == [(1, 8, 2), (1, 8, 4), (3, 24, 6), (3, 24, 12)]


def test_a_damaged_row_is_scored_or_refused(admin, analyst):
    model = store(admin, "fuzzed", file="mixed")
    row = json.loads((STORED / "answers.json").read_text())["mixed"][0].split("'")[1]
    outcomes = set()
    for text in [*variants(row), *map(json.dumps, variants(json.loads(row)))]:
        try:
            outcomes.add(0 <= analyst.value("SELECT madlib.predict_proba(%s, %s, true)", model, text) <= 1)
        except psycopg2.Error as error:
            assert error.pgcode[:2] in ("22", "42", "54"), f"{text}: {error}"  # noqa: PT017
            outcomes.add("refused")

    assert outcomes == {True, "refused"}
