import re
from types import SimpleNamespace

import pytest

from pgfit.ports.greenplum.engine import feeding_query
from pgfit.ports.postgres.bridge.sql import Sql
from support.sql import evaluate, fit, refused

pytestmark = pytest.mark.greenplum

FEATURES = ["age", "plan", "spend"]
COPY = "CREATE TABLE source AS SELECT *, {} AS home FROM customers DISTRIBUTED {}"
JOIN = "SELECT a.age, a.plan, b.spend, a.churned FROM customers a JOIN customers b ON b.id = 1001 - a.id"
SOURCES = {
    "random": (COPY.format(0, "RANDOMLY"), "source"),
    "replicated": (COPY.format(0, "REPLICATED"), "source"),
    "skewed": (COPY.format("greatest(id, 950)", "BY (home)"), "source"),
    "on one segment": (COPY.format(0, "BY (home)"), "source"),
    "column-oriented": (
        "CREATE TABLE source WITH (appendonly=true, orientation=column) AS TABLE customers DISTRIBUTED BY (id)",
        "source",
    ),
    "view of a join": (f"CREATE VIEW source AS {JOIN}", "source"),
    "query": ("SELECT", f"({JOIN})"),
    "query with a limit": ("SELECT", "(SELECT * FROM customers ORDER BY id LIMIT 1000)"),
}


@pytest.fixture
def rolled_back(analyst):
    analyst.run("BEGIN")
    yield
    analyst.run("ROLLBACK")


def quick(client, model, source="customers", **options):
    options = {"epochs": 2, "validation_fraction": 0} | options
    return fit(client, model, source, "churned", features=FEATURES, architecture="[8]", options=options)


def test_fit_learns_on_all_segments(analyst, churn):
    stored = analyst.one("SELECT * FROM madlib.model_versions WHERE model = 'churn'")

    assert stored["metrics"]["accuracy"] > 0.9
    assert stored["training_rows"] == stored["validation_rows"] == 1000
    assert (stored["features"], stored["classes"]) == (FEATURES, ["false", "true"])


@pytest.mark.parametrize("kind", SOURCES)
def test_each_row_of_a_source_is_trained_on_measured_and_scored_once(analyst, churn, rolled_back, kind):
    setup, source = SOURCES[kind]
    analyst.run(setup)
    right = analyst.value(
        "SELECT avg((madlib.predict('churn', s)::bool = churned)::int)::float8 FROM "
        + (f"({JOIN}) s" if JOIN in setup + source else "customers s")
    )

    assert quick(analyst, "any", source)["training_rows"] == 1000
    assert evaluate(analyst, churn, source)["accuracy"] == pytest.approx(right)
    assert analyst.value("SELECT madlib.predict_table('churn', %s, 'scored', '{churned}')", source) == 1000
    assert analyst.rows("SELECT count(*), avg((prediction = churned)::int)::float8 FROM scored") == [(1000, right)]


@pytest.mark.parametrize("source", ["customers", f"({JOIN})", "(SELECT age, count(*) FROM customers GROUP BY age)"])
def test_plan_feeds_rows_on_the_segments_and_gathers_none(analyst, segments, source):
    table = SimpleNamespace(
        db=SimpleNamespace(schema=Sql("madlib")),
        relation=SimpleNamespace(sql=Sql(source)),
        packer=SimpleNamespace(expression=Sql("int4send(source.age)")),
    )
    analyst.run("SET optimizer = off")

    plan = "\n".join(line for (line,) in analyst.rows(f"EXPLAIN VERBOSE {feeding_query(table).text}"))

    assert re.match(rf"Gather Motion {segments}:1 .*\n +Output: 1\n", plan)
    assert plan.count("Gather") == 1
    # Between the gather and the call there is no other motion, so the call is in the topmost slice.
    assert plan[: plan.index("_feed(")].count("Motion") == 1


def test_a_seed_fixes_the_model(analyst, rolled_back):
    first, again, other = (quick(analyst, "seeded", seed=seed)["metrics"] for seed in (1, 1, 2))

    assert first == again != other


def test_validation_source_may_lie_on_other_segments(analyst, rolled_back):
    analyst.run(COPY.format(0, "BY (home)"))

    fitted = fit(analyst, "held", "source", "churned", features=FEATURES, validation="customers", options={"epochs": 2})

    assert fitted["metrics"]["accuracy"] == pytest.approx(evaluate(analyst, "held", "customers")["accuracy"])


def test_local_engine_brings_the_rows_to_the_coordinator(analyst, rolled_back):
    assert quick(analyst, "gathered", engine="local")["training_rows"] == 1000


def test_bad_rows_on_a_segment_give_one_error_and_the_session_goes_on(analyst, churn):
    ragged = "(SELECT array_fill(id::real, ARRAY[1 + id % 2]) AS x, churned FROM customers)"
    with refused("2202E", "differ in shape"):
        fit(analyst, "ragged", ragged, "churned")
    with refused("22012", "division by zero", hint=False):
        evaluate(analyst, churn, "(SELECT age, plan, 1 / (id - 900) AS spend, churned FROM customers)")
    with refused("22000", "no row"):
        evaluate(analyst, churn, "(SELECT * FROM customers WHERE id < 0)")

    assert evaluate(analyst, churn, "customers")["accuracy"] > 0.9


def test_a_bare_literal_in_a_query_is_text(analyst, churn):
    source = "(SELECT age, 'gold' AS plan, spend, churned FROM customers WHERE plan = 'gold')"

    assert evaluate(analyst, churn, source) == pytest.approx(evaluate(analyst, churn, source.replace("'gold' AS ", "")))


def test_a_resumed_run_ends_as_an_unbroken_one_does(analyst, rolled_back):
    whole = quick(analyst, "whole", epochs=4)
    quick(analyst, "halves", epochs=4, max_steps=20, checkpoint_steps=20)

    assert quick(analyst, "halves", epochs=4, resume=True)["metrics"] == pytest.approx(whole["metrics"])


def test_another_number_of_segments_is_refused(analyst, segments):
    with refused("22023", f"all {segments} segments"):
        quick(analyst, "fewer", segments=1)


def test_fit_cannot_be_called_on_a_segment(analyst):
    with refused("0A000", "only on Greenplum's coordinator"):
        analyst.run("SELECT madlib.fit('m' || id, 'customers', 'churned') FROM customers")
