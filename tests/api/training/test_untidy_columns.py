"""Columns as people keep them, with three arguments: they are learned from, and every feature works with them."""

import pytest

from support.sql import evaluate, fit, refused

# Each column adds to the target what its second expression says. `a` to `h` are random, from 0 to 1.
COLUMNS = {
    "temperature": ("CASE WHEN i % 3 = 0 THEN -9999 ELSE 30 * a END", "(i % 3 > 0)::int * 3 * a"),
    "amount": (
        "CASE WHEN i % 50 = 0 THEN 'n/a' ELSE to_char(9000 * b, 'FM$999,990.00') END",
        "(i % 50 > 0)::int * 3 * b",
    ),
    "born": ("to_char(date '1950-01-01' + (20000 * c)::int, 'DD.MM.YYYY')", "3 * c"),
    "branch": ("i % 61", "3 * untidy_draw(i % 61, 20)"),
    "zip": ("10000 + (80000 * untidy_draw(i % 53, 21))::int", "3 * untidy_draw(i % 53, 22)"),
    "labels": ("concat_ws('|', 't' || i % 7, CASE WHEN d < .4 THEN 'eco' END, 'u' || i % 5)", "2 * (d < .4)::int"),
    "items": ("array_remove(ARRAY[i % 11, nullif(e < .5, false)::int * 99], NULL)", "2 * (e < .5)::int"),
    "attrs": ("jsonb_build_object('box', jsonb_build_object('size', 9 * f), 'n', i % 2)", "3 * f"),
    "plan": ("(ARRAY['Gold', 'GOLD', ' gold', 'Basic', 'basic'])[1 + (4.999 * g - .5)::int]", "2 * (g < .6)::int"),
}


def rows(first, last):
    draws = ", ".join(f"untidy_draw(i, {salt}) AS {name}" for salt, name in enumerate("abcdefgh"))
    columns = ", ".join(f"{value} AS {name}" for name, (value, _) in COLUMNS.items())
    target = " + ".join(effect for _, effect in COLUMNS.values())
    return f"(SELECT {columns}, {target} + h AS y FROM generate_series({first}, {last}) i, LATERAL (SELECT {draws}) d)"


@pytest.fixture(scope="module")
def notices(analyst):
    analyst.run(
        f"""CREATE FUNCTION untidy_draw(i bigint, salt int) RETURNS float8 IMMUTABLE LANGUAGE sql
            AS 'SELECT (hashint8extended(i, salt) & 1048575) / 1048576.0::float8';
            CREATE TABLE untidy_branches AS SELECT generate_series(0, 60) AS number;
            CREATE TABLE untidy AS {rows(1, 2000)}; CREATE TABLE untidy_new AS {rows(2001, 2500)};
            ALTER TABLE untidy_branches ADD PRIMARY KEY (number);
            ALTER TABLE untidy ADD FOREIGN KEY (branch) REFERENCES untidy_branches"""
    )
    analyst.notices.clear()
    fit(analyst, "untidy", "untidy", "y", options={"epochs": 25})
    return list(analyst.notices)


def test_one_notice_says_how_each_column_is_read(notices):
    assert [notice for notice in notices if notice.startswith("reading")] == [
        'reading "temperature" as numbers with -9999 for no value; "amount" as numbers in text; '
        '"born" as dates in text with the day first; "branch", "zip" as codes; "labels", "items" as tags; '
        '"attrs" as JSON with 2 leaves; "plan" as categories whatever their case and outer blanks. '
        'The option "columns" overrides that'
    ]


def test_every_column_is_learned_from_and_explained(analyst, notices):
    importances = dict(analyst.rows("SELECT feature, importance FROM madlib.explain('untidy', 'untidy_new')"))

    assert evaluate(analyst, "untidy", "untidy_new")["r2"] > 0.93
    assert importances.keys() == COLUMNS.keys()
    assert min(importances.values()) > 0.4


def test_a_row_is_explained_by_each_columns_own_effect(analyst, notices):
    draws = ", ".join(f"untidy_draw(i, {salt}) AS {name}" for salt, name in enumerate("abcdefgh"))
    effects = ", ".join(f"({effect}) - avg({effect}) OVER () AS {name}" for name, (_, effect) in COLUMNS.items())
    query = f"SELECT {effects} FROM generate_series(1, 2000) i, LATERAL (SELECT {draws}) d ORDER BY i DESC LIMIT 1"

    found = analyst.rows(f"SELECT feature, contribution FROM {rows(2000, 2000)} r, madlib.explain_row('untidy', r)")

    assert dict(found) == pytest.approx({name: float(own) for name, own in analyst.one(query).items()}, abs=0.55)


def test_the_report_and_drift_know_the_derived_columns(analyst, notices):
    moved = """(SELECT temperature, amount, born, branch, zip, labels, items, plan,
                       jsonb_set(attrs, '{box,size}', '50') AS attrs FROM untidy_new)"""

    page = analyst.value("SELECT madlib.report('untidy')")

    assert all(part in page for part in ("attrs.box.size", "numbers in text", "a flag for NULL or -9999", "13 tags"))
    assert analyst.rows("SELECT feature FROM madlib.drift('untidy', %s) WHERE drifted AND feature > ''", moved) == [
        ("attrs",)
    ]


def test_a_warm_start_and_an_imported_copy_read_them_alike(analyst, notices):
    fit(analyst, "untidy again", "untidy", "y", options={"warm_start": "untidy", "epochs": 1})
    analyst.run("SELECT madlib.import_model('untidy copy', madlib.export_model('untidy'))")

    assert evaluate(analyst, "untidy again", "untidy_new")["r2"] > 0.9
    assert evaluate(analyst, "untidy copy", "untidy_new") == pytest.approx(evaluate(analyst, "untidy", "untidy_new"))


def test_every_way_of_scoring_reads_other_notations_and_warns_of_the_unreadable(analyst, notices):
    analyst.run(
        """CREATE TABLE untidy_forms AS
           SELECT v.*, branch, zip, labels, items, attrs, plan FROM (SELECT * FROM untidy_new LIMIT 1) r,
               (VALUES (1, NULL::float8, '$1,200.50', '03.04.1980'), (2, 99999, '1.200,50 USD', '1980-04-03'),
                       (3, NULL, 'n/a', '03.04.1980'), (4, NULL, 'a lot', '03.04.1980'))
               v (n, temperature, amount, born)"""
    )
    warning = 'the value "a lot" of column "amount" counts as NULL: it is no number in a known notation'
    statements = (
        "SELECT madlib.predict_value('untidy', f) FROM untidy_forms f ORDER BY n",
        "SELECT value FROM madlib.predict_rows('untidy', 'untidy_forms', 'n') ORDER BY key",
        """SELECT madlib.predict_table('untidy', 'untidy_forms', 'untidy_scored');
           SELECT prediction FROM untidy_scored ORDER BY n""",
    )

    for statement in statements:
        analyst.notices.clear()
        (clean,), (other,), (absent,), (unreadable,) = analyst.rows(statement)

        assert (other, unreadable) == pytest.approx((clean, absent))
        assert [said for said in analyst.notices if "counts as" in said] == [warning]


def test_a_prior_fitted_model_reads_them(analyst, notices):
    source = """(SELECT amount, labels, attrs, (attrs #>> '{box,size}')::float8 + 5 * (labels ~ 'eco')::int AS y
                 FROM untidy LIMIT 200)"""

    assert fit(analyst, "untidy prior", source, "y", architecture="prior_fitted")["metrics"]["r2"] > 0.9


def test_a_kind_that_no_value_suits_is_refused(analyst, notices):
    with refused("22P02", 'invalid value for column "plan"'):
        fit(analyst, "untidy refused", "untidy", "y", options={"columns": {"plan": "number"}})


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("label", "kinds", "classes"),
    [
        ("(ARRAY['no', 'No ', 'no', 'yes', 'YES', 'yes'])[3 * (x > .5)::int + i % 3 + 1]", {}, ["no", "yes"]),
        ("(ARRAY['mW', 'MW', 'kW'])[1 + floor(3 * x)]", {}, ["kW", "MW", "mW"]),
        # The spelling goes with the system that wrote the row.
        ("(ARRAY['low', 'LOW', 'high', 'HIGH'])[2 * (x > .5)::int + old::int + 1]", {}, ["high", "low"]),
        ("(ARRAY['a', 'A', 'b'])[i % 3 + 1]", {"y": "category"}, ["A", "a", "b"]),
    ],
)
def test_spellings_of_a_label_are_one_class_unless_the_features_tell_them_apart(
    analyst, notices, label, kinds, classes
):
    source = f"""(SELECT x, old, {label} AS y FROM generate_series(1, 300) i,
                  LATERAL (SELECT untidy_draw(i, 1) AS x, untidy_draw(i, 2) < .3 AS old) d)"""
    options = {"epochs": 1, "columns": kinds, "deploy": True}

    fit(analyst, "spelt", source, "y", architecture="[8]", options=options)

    assert (
        analyst.value("SELECT classes FROM madlib.model_versions WHERE model = 'spelt' ORDER BY version DESC LIMIT 1")
        == classes
    )


def test_a_target_of_amounts_in_text_is_a_regression(analyst, notices):
    source = """(SELECT x, CASE WHEN i > 3 THEN translate(amount, ',.', '.,') ELSE 'n/a' END AS y
                 FROM generate_series(1, 300) i, untidy_draw(i, 1) x, to_char(9000 * x, 'FM9,990.00 €') amount)"""

    fit(
        analyst,
        "written",
        source,
        "y",
        architecture="[]",
        compile_params="optimizer=Adam(lr=0.1)",
        options={"epochs": 8},
    )

    assert "left out 3 rows whose target is NULL, NaN or infinite" in analyst.notices
    assert evaluate(analyst, "written", source)["r2"] > 0.95
    assert analyst.value("""SELECT madlib.predict_value('written', '{"x": 0.5}')""") == pytest.approx(4500, rel=0.1)
