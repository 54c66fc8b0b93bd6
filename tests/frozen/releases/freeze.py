"""Freezes a release: its generated SQL, a dump of a database that it has filled, and the answers that it gave.

Run it once for each release, with that release's own package and tests:

    PYTHONPATH=CHECKOUT/tests CHECKOUT/.venv/bin/python tests/frozen/releases/freeze.py

It writes a folder named after the version. Those files hold only SQL and JSON, and are never written again.
"""

import json
import lzma
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from pgfit import __version__
from pgfit.install.dialects import Dialect
from pgfit.install.extension import script
from support.media import bar, image_file, review
from support.servers import system_server
from support.sql import dense, sequential

SETUP = """
    CREATE EXTENSION citext;
    CREATE TYPE public.size AS ENUM ('small', 'medium', 'large');
    INSERT INTO madlib.settings VALUES ('idle_seconds', '200'), ('wait_seconds', '500')"""
SHOP = """
    CREATE TABLE shop AS
    SELECT id, round(sin(id)::numeric, 4)::float8 AS x, (ARRAY['a', 'b', 'c'])[1 + id % 3] AS k,
        (id % 7)::smallint AS visits, round(cos(id)::numeric, 2) AS ratio, (id % 11 / 10.0)::real AS share,
        id % 4 = 0 AS member, (10 + id % 13 * 1.25)::money AS price,
        (ARRAY['Oslo', 'OSLO', 'Lima', 'lima', NULL])[1 + id % 5]::citext AS city,
        (ARRAY['10.0.0.1', '10.0.0.0/8', '::1'])[1 + id / 2 % 3]::inet AS address,
        (ARRAY['x', 'yy'])[1 + id / 3 % 2]::char(3) AS code, md5((id % 2)::text)::uuid AS maker,
        (enum_range(NULL::size))[1 + id / 5 % 3] AS size, date '2020-01-01' + id * 9 AS day,
        timestamp '2020-01-01' + id * interval '31 hours' AS seen,
        timestamptz '2020-01-01 00:00+02' + id * interval '17 hours' AS paid,
        time '00:00' + id * interval '47 minutes' AS opens, id % 9 * interval '1 day 2 hours' AS wait,
        ARRAY[id % 2, id % 5]::float8[] AS pair, 1 + id % 3 AS weight,
        sin(id) > 0 AS y, (50 + 40 * sin(id))::int AS units, (20 + 9.99 * sin(id))::numeric::money AS revenue
    FROM generate_series(1, 120) id;
    ALTER TABLE shop ADD PRIMARY KEY (id);
    CREATE TABLE reviews (id int PRIMARY KEY, body text, y boolean);
    CREATE TABLE photos (id int PRIMARY KEY, photo bytea, y boolean)"""
TYPED = "{x,k,visits,ratio,share,member,price,city,address,code,maker,size,day,seen,paid,opens,wait,pair}"
NETWORK = {"width": 8, "depth": 1, "heads": 1, "max_features": 4, "max_classes": 2, "context": 40, "queries": 8}
# A transposed convolution whose stride exceeds its kernel has no ONNX form.
UNCONVERTIBLE = sequential(
    [2],
    ("Reshape", {"target_shape": [2, 1, 1]}),
    ("Conv2DTranspose", {"filters": 2, "kernel_size": [2, 2], "strides": [3, 3]}),
    ("Flatten", {}),
    dense(1, "sigmoid"),
)
SMALL = sequential([8, 8, 1], ("Flatten", {}), dense(4, "relu"), dense(1, "sigmoid"))


def training(command, model, source, target, options, **named):
    arguments = "".join(f", {key} => $${value}$$" for key, value in (named | {"options": json.dumps(options)}).items())
    return f"{command}('{model}', '{source}', '{target}'{arguments})"


def fit(model, source, target, options=None, **named):
    return training("SELECT madlib.fit", model, source, target, {"epochs": 2} | (options or {}), **named)


def pretrain(model, options):
    config = json.dumps(NETWORK | {"steps": 20, "batch_size": 2})
    return f"CALL madlib.pretrain('{model}', '{config}', '{json.dumps(options)}')"


FILLING = [
    fit("ensemble", "shop", "y", features="{x,k}"),
    fit("plain", "shop", "k", features="{x,visits}", architecture="[4]"),
    fit("plain", "shop", "y", {"deploy": False}, features="{x,k}", architecture="[4]"),
    fit("integer", "shop", "units", features="{x,k}", architecture="[4]"),
    fit("money", "shop", "revenue", features="{x,price}", architecture="[4]"),
    fit("typed", "shop", "y", features=TYPED, architecture="[4]"),
    fit("text", "reviews", "y"),
    fit("image", "photos", "y", {"image_size": 8}, architecture=json.dumps(SMALL)),
    fit("keras", "shop", "y", features="{pair}", architecture=json.dumps(UNCONVERTIBLE)),
    pretrain("network", {"max_steps": 10}),
    """SELECT madlib.fit('prior', '(SELECT * FROM shop WHERE id <= 40)', 'y', '{x,k}',
                         options => '{"pretrained": "network"}')""",
    """SELECT madlib.tune('tuned', 'shop', 'units', '{"widths": [[2], [4]]}', 'grid', features => '{x}',
                          options => '{"epochs": 2}')""",
    """SELECT madlib.create_study('study', '{"x": {"low": 0, "high": 99}, "k": ["a", "b"]}', 'random')""",
    "SELECT madlib.tell('study', trial, trial) FROM madlib.ask('study', 3) WHERE trial < 3",
    "SELECT madlib.grant_model('plain', 'stranger'), madlib.grant_model('integer', 'public')",
]
# Each run is stopped at a step in the middle of an epoch: its model, source, target, options and other arguments.
RUNS = [
    ("default run", "(SELECT id, x, k, y FROM shop)", "y", {}, {}),
    (
        "typed run",
        "shop",
        "revenue",
        {"epochs": 4, "batch_size": 20, "split_by": "city", "columns": {"visits": "category", "share": "log"}},
        {"features": TYPED, "architecture": "[4]"},
    ),
    (
        "elaborate run",
        "(SELECT id, photo, p.y, day, weight FROM photos p JOIN shop USING (id) ORDER BY id)",
        "y",
        {
            **{"image_size": 8, "augment": True, "split_by": "day", "weight_column": "weight", "seed": 3},
            **{"schedule": {"type": "cosine", "warmup_steps": 2}, "accumulate_steps": 2, "clip_norm": 1.5},
            **{"freeze": ["layer_2"], "validation_fraction": 0.25},
        },
        {
            "features": "{photo}",
            "task": "classification",
            "architecture": json.dumps(SMALL),
            "compile_params": "optimizer=SGD(lr=0.05, momentum=0.9, nesterov=True), loss=binary_crossentropy, "
            "metrics=[accuracy, AUC(num_thresholds=20)], weighted_metrics=[mae]",
            "fit_params": "epochs=4, batch_size=10, class_weight={0: 1, 1: 2}, "
            "callbacks=[EarlyStopping(patience=5, min_delta=0.001, restore_best_weights=True)]",
        },
    ),
]
STOP = 7


def measured(model, source="shop"):
    return f"SELECT * FROM madlib.evaluate('{model}', '{source}') WHERE metric IN ('loss', 'mae') ORDER BY 1"


def scored(model, source="shop"):
    return f"""DROP TABLE IF EXISTS pg_temp.scored;
            SELECT madlib.predict_table('{model}', '{source}', 'pg_temp.scored');
            SELECT id, prediction::text, confidence FROM pg_temp.scored WHERE id <= 15 ORDER BY id"""


def by_row(call, model, source="shop"):
    return f"SELECT madlib.{call.format(f'{model!r}, s')} FROM {source} s WHERE id <= 5 ORDER BY id"


def logged(model):
    log = f"madlib.training_log WHERE model = '{model}' AND version = 2"
    return f"SELECT epoch, step, loss, validation_loss FROM {log} ORDER BY 1"


CLASSIFIERS = {
    **dict.fromkeys(("ensemble", "plain@2", "keras", "prior"), "shop"),
    **{"text": "reviews", "image": "photos"},
}
REGRESSIONS = ("integer", "money", "tuned")
QUESTIONS = [
    *(by_row("predict_proba({}, true)", *own) for own in CLASSIFIERS.items()),
    *(by_row("predict_value({})", model) for model in REGRESSIONS),
    by_row("predict({})", "plain"),
    by_row("embed({})", "plain"),
    "SELECT e.* FROM shop s, madlib.explain_row('integer', s) e WHERE id = 1",
    *(scored(*own) for own in [*CLASSIFIERS.items(), ("typed", "shop")]),
    *(measured(*own) for own in CLASSIFIERS.items()),
    *(measured(model) for model in (*REGRESSIONS, "plain", "typed")),
    'SELECT model, owner, deployed_version, versions, task, target FROM madlib.models ORDER BY model COLLATE "C"',
    "SELECT model, version, source, features, classes, scorer FROM madlib.model_versions ORDER BY created_at",
    "SELECT model, step, epoch, loss FROM madlib.checkpoints ORDER BY created_at",
    'SELECT study, trial, state, config::text, value FROM madlib.trials ORDER BY study COLLATE "C", trial',
    "SELECT * FROM madlib.settings ORDER BY name",
]


def runs(options):
    return [training("CALL madlib.train", *run[:3], run[3] | options, **run[4]) for run in RUNS]


def sequels():
    """Returns, by name, what is done after the dump: a statement, and queries for its result."""
    resumed = {
        model: (call, [logged(model), measured(f"{model}@2", source)])
        for call, (model, source, *_) in zip(runs({"resume": True}), RUNS, strict=True)
    }
    return resumed | {
        "pretraining": (pretrain("network", {"resume": True}), [logged("network")]),
        "study": (
            "SELECT madlib.tell('study', 3, 0.5); SELECT madlib.ask('study')",
            ["SELECT trial, state, config::text, value FROM madlib.trials WHERE study = 'study' ORDER BY trial"],
        ),
    }


def fill(server):
    with server.connect(server.superuser) as admin, server.connect() as analyst:
        admin.run(SETUP)
        analyst.run(SHOP)
        random = np.random.default_rng(0)
        for id in range(1, 61):
            y = id % 2 == 0
            analyst.run("INSERT INTO reviews VALUES (%s, %s, %s)", id, review(random, y), y)
            analyst.run("INSERT INTO photos VALUES (%s, %s, %s)", id, image_file(bar(random, y, 8, 8)), y)
        for statement in FILLING + runs({"max_steps": STOP}):
            analyst.run(statement)
        assert analyst.value("SELECT scorer FROM madlib.model_versions WHERE model = 'keras'") == "keras"


def answers(server):
    with server.connect() as analyst:
        asked = {query: analyst.rows(query) for query in QUESTIONS}
        done = {}
        for name, (statement, queries) in sequels().items():
            analyst.run(statement)
            done[name] = {"statement": statement, "answers": {query: analyst.rows(query) for query in queries}}
    return {"answers": asked, "sequels": done}


def main():
    folder = Path(__file__).parent / __version__
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        with system_server(Path(directory)) as server:
            server.add_roles()
            fill(server)
            dump = subprocess.check_output([server.bindir / "pg_dump", server.dsn], text=True)
            files = {"answers.json": json.dumps(answers(server)), "dump.sql": dump}
    files |= {f"{dialect.name.lower()}.sql": script(dialect=dialect) for dialect in Dialect}
    folder.mkdir()
    for name, text in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(text.encode(), preset=9))


if __name__ == "__main__":
    main()
