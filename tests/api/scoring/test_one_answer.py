"""Every way of scoring gives one number for a row, for every type that trains and under any session setting."""

import json
import random
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from psycopg2.extensions import make_dsn

import pgfit
from support.sql import evaluate, fit, predict_table, refused

# Each expression gives one of four values by `k`. Those with a kind are read as the option `columns` says.
TYPES = {
    "small": ("k::int2", None),
    "big": ("k * 4000000000000", None),
    "latitude": ("(48.1234 + k * 0.00002)::real", None),
    "double": ("k / 3.0::float8", None),
    "exact": ("(ARRAY[1e-400, 1.10, -2, 3])[k + 1]", None),
    "huge": ("(ARRAY[1e400, 0, 1, -1e400])[k + 1]", None),
    "price": ("(k * 1234.5 - 2000)::money", None),
    "flag": ("k > 1", None),
    "span": ("k * interval '-1 day 02:30:00.5'", None),
    "day": ("date '2020-03-01' + 200 * k", None),
    "local": ("timestamp '2021-03-27 23:30:00.25' + k * interval '13 hours'", None),
    "moment": ("timestamptz '2021-10-30 23:30Z' + k * interval '13 hours'", None),
    "clock": ("time '01:02:03.5' + k * interval '5 hours'", None),
    "zoned": ("timetz '03:00+02' + k * interval '5 hours'", None),
    "word": ("(ARRAY['a \"b\"', 'ü\\', ' c', '{}'])[k + 1]", None),
    "padded": ("chr(97 + k)::char(4)", None),
    "mood": ("(enum_range(NULL::one_mood))[k + 1]", None),
    "token": ("md5(k::text)::uuid", None),
    "host": ("(ARRAY['10.0.0.1', '10.0.0.1/8', '::1', '::1/64'])[k + 1]::inet", None),
    "net": ("('10.' || k || '.0.0/16')::cidr", None),
    "card": ("('08:00:2b:01:02:0' || k)::macaddr", None),
    "bits": ("k::bit(3)", None),
    "mail": ("(CASE WHEN id % 2 = 0 THEN 'X' ELSE 'x' END || k)::citext", None),
    "count": ("k::one_count", None),
    "corner": ("ARRAY[48.1234 + k * 0.00002, 11.5]::real[]", None),
    "digits": ("ARRAY[1e-400, k]", None),
    "truths": ("ARRAY[k > 0, k > 2]", None),
    "typed": ("(ARRAY['1e-400', ' 2 ', '1.50', '-3'])[k + 1]", "number"),
    "dated": ("'2020-0' || k + 1 || '-03 10:00'", "datetime"),
    "code": ("(k / 10.0)::real", "category"),
    "string": ("to_jsonb('v' || k)", "category"),
    "object": ("jsonb_build_object('bb', k * 1.50, 'c', ARRAY['é', NULL])", "category"),
    "loose": ("(ARRAY['1.0', '[1,  2]', 'true', '{\"a\" : \"b\"}'])[k + 1]::json", "category"),
    "tags": ("ARRAY['a b', chr(97 + k)]", "category"),
    "sizes": ("ARRAY[k, 2]", "category"),
    "blob": ("int4send(k)", "category"),
    "stamp": ("timestamptz '2021-10-30 23:30:00.5Z' + k * interval '13 hours'", "text"),
    "essay": ("to_jsonb('the same \"few\" words, and ' || repeat(chr(97 + k), 4))", "text"),
    "amount": ("(ARRAY['1.200,50 €', '-3 €', '980', '7,25 €'])[k + 1]", None),
    "written": ("to_char(date '2020-03-01' + 200 * k, 'DD/MM/YYYY')", None),
    "packed": ("20200301 + 10000 * k + id % 9", None),
    "absent": ("(ARRAY[-999.9, 0.1, 0.2, 0.3])[k + 1]::real", None),
    "never": ("(ARRAY['9999-12-31', '2020-01-01', '2020-05-05', '2021-01-01'])[k + 1]::date", None),
    "shop_id": ("k * 7", None),
    "cased": ("(CASE WHEN id % 2 = 0 THEN ' Plan' ELSE 'plan' END || chr(97 + k))", None),
    "labels": ("(ARRAY['a b', 'ü,\"', NULL, '{c}'])[1:k + 1]", None),
    "ids": ("(ARRAY[3, 9007199254740993, 7, 1])[1:k + 1]", None),
    "piped": ("array_to_string((ARRAY['x', 'y y', 'z'])[1:k], '|')", "tags"),
    "listed": ("to_jsonb((ARRAY[1.50, 2, 3])[1:k])", None),
    "nested": (
        "jsonb_build_object('a', jsonb_build_object('n', k / 3.0, 'ü', k > 1), 'l', ARRAY['p', chr(97 + k)])",
        None,
    ),
    "inline": ("json_build_object('n', k * 1.50, 'at', date '2020-03-01' + k)::text", None),
}
# A driver has no value for these that says what PostgreSQL stores.
ONLY_IN_SQL = {
    "record": ("ROW(k, date '2020-03-01' + k)::one_pair", "json"),
    "tokens": ("ARRAY[md5(k::text), md5('x')]::uuid[]", None),
    "pair": ("ROW(k, date '2020-03-01')::one_pair", "category"),
    "stay": ("tstzrange('2020-03-01Z', timestamptz '2020-03-02Z' + k * interval '24 hours')", "category"),
    "months": ("k * interval '7 mons 1 day'", None),
    "ancient": ("(ARRAY['0044-03-15 BC', 'infinity', '12000-01-01', '1800-01-01'])[k + 1]::timestamptz", None),
}
SETTINGS = {
    "DateStyle": ["SQL, DMY", "German", "Postgres, MDY"],
    "IntervalStyle": ["sql_standard", "iso_8601", "postgres_verbose"],
    "TimeZone": ["Asia/Kathmandu", "America/St_Johns", "Europe/Amsterdam"],
    "extra_float_digits": ["-15", "0", "3"],
    "bytea_output": ["escape"],
    "quote_all_identifiers": ["on"],
    "array_nulls": ["off"],
    "standard_conforming_strings": ["off"],
    "transform_null_equals": ["on"],
    "search_path": ["analyst"],
}
QUICK = {"architecture": "[8]", "compile_params": "optimizer=Adam(lr=0.02)"}
CURRENCY = """LC_MONETARY
int_curr_symbol "XXX "
currency_symbol "kr"
mon_decimal_point ","
mon_thousands_sep "."
mon_grouping 3
positive_sign ""
negative_sign "-"
int_frac_digits {places}
frac_digits {places}
p_cs_precedes 0
p_sep_by_space 1
n_cs_precedes 0
n_sep_by_space 1
p_sign_posn 1
n_sign_posn 1
END LC_MONETARY
"""


@pytest.fixture(scope="module", autouse=True)
def types(admin, analyst):
    admin.run("CREATE EXTENSION IF NOT EXISTS citext SCHEMA public")
    analyst.run(
        """CREATE TYPE one_mood AS ENUM ('sad', 'so so', 'Glad', 'mad'); CREATE DOMAIN one_count AS int;
           CREATE TYPE one_pair AS (n int, d date)"""
    )


def make(client, name, types, seed):
    """Makes a table whose columns vary each by itself, with some NULLs, and fits a model of all of them."""
    columns = ", ".join(
        f"(SELECT {value} FROM (SELECT abs(hashint4(id * 100 + {place + seed})) % 4 AS k) drawn "
        f'WHERE (id + {place}) % 17 > 0) AS "{column}"'
        for place, (column, (value, _)) in enumerate(types.items())
    )
    client.run(f"CREATE TABLE {name} AS SELECT id, {columns}, sin(id) AS y FROM generate_series(1, 120) id")
    kinds = {column: kind for column, (_, kind) in types.items() if kind}
    fit(client, name, name, "y", features=list(types), options={"epochs": 2, "columns": kinds}, **QUICK)
    assert client.value("SELECT features FROM madlib.model_versions WHERE model = %s", name) == list(types)
    return np.array(client.rows(f"SELECT madlib.predict_value('{name}', t) FROM {name} t ORDER BY id")).ravel()


@pytest.fixture(scope="module")
def expected(analyst):
    return {"every": make(analyst, "every", TYPES | ONLY_IN_SQL, 0), "portable": make(analyst, "portable", TYPES, 50)}


@pytest.fixture
def client(analyst):
    """A connection whose settings a test may change."""
    yield analyst
    analyst.run("RESET ALL; DISCARD TEMP")


def drawn_settings(seed):
    chosen = random.Random(seed)
    return {name: chosen.choice(values) for name, values in SETTINGS.items() if seed and chosen.random() < 0.7}


def test_every_column_counts_in_the_answer(analyst, expected):
    """Otherwise a column that is always misread would go unnoticed."""
    # A row that leaves all hidden units at 0 would not move. The one furthest from the usual answer does not.
    row = 1 + int(abs(expected["every"] - np.median(expected["every"])).argmax())
    for column in TYPES | ONLY_IN_SQL:
        query = """SELECT count(DISTINCT
                       madlib.predict_value('every', to_jsonb(t) || jsonb_build_object(%s, to_jsonb(u) -> %s)))
                   FROM every t, every u WHERE t.id = %s AND u.id < 16"""
        assert analyst.value(query, column, column, row) > 1, column


def test_the_untidy_columns_are_not_mere_categories(analyst, expected):
    page = analyst.value("SELECT madlib.report('every')")

    for reading in ("decimal comma", "dates in text", "dates in digits", "or -999.9", "or 9999-12-31", "nested.a.n"):
        assert reading in page
    assert page.count("tags, and their number") == 6


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("seed", range(6))
def test_sql_gives_one_answer(client, expected, seed):
    for name, value in drawn_settings(seed).items():
        client.run("SELECT set_config(%s, %s, false)", name, value)
    client.run("CREATE TEMP TABLE by_row AS SELECT id, madlib.predict_value('every', t) AS prediction FROM every t")
    predict_table(client, "every", "every", "pg_temp.by_table")
    predict_table(client, "every", "(TABLE every)", "pg_temp.by_query")
    client.run("CREATE TEMP TABLE measured AS SELECT * FROM madlib.evaluate('every', 'every'); RESET ALL")

    for table in ("by_row", "by_table", "by_query"):
        found = np.ravel(client.rows(f"SELECT prediction FROM {table} ORDER BY id"))
        np.testing.assert_allclose(found, expected["every"], atol=1e-5, err_msg=table)
    errors = np.sin(np.arange(1, 121)) - expected["every"]
    assert client.value("SELECT value FROM measured WHERE metric = 'mae'") == pytest.approx(
        abs(errors).mean(), abs=1e-6
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", range(3))
def test_a_fit_gives_one_model(client, expected, seed):
    for name, value in drawn_settings(seed + 10).items():
        client.run("SELECT set_config(%s, %s, false)", name, value)
    kinds = {column: kind for column, (_, kind) in (TYPES | ONLY_IN_SQL).items() if kind}
    options = {"epochs": 2, "columns": kinds}
    fit(client, f"every {seed}", "every", "y", features=list(TYPES | ONLY_IN_SQL), options=options, **QUICK)
    client.run("RESET ALL")

    found = client.rows("SELECT madlib.predict_value(%s, t) FROM every t ORDER BY id", f"every {seed}")
    np.testing.assert_array_equal(np.ravel(found), expected["every"])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", range(3))
def test_python_and_an_exported_file_give_that_answer(server, analyst, expected, tmp_path, seed):
    with analyst.connection.cursor() as cursor:
        cursor.execute("SELECT * FROM portable ORDER BY id")
        frame = pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])
    # The driver cannot read intervals in the other styles.
    settings = {name: value for name, value in drawn_settings(seed).items() if name != "IntervalStyle"}
    options = " ".join(f"-c {name}={value.replace(' ', '')}" for name, value in settings.items())

    with pgfit.connect(make_dsn(server.dsn, user="analyst", options=options), progress=False) as db:
        db.export_model("portable", path := tmp_path / f"portable.{('pgfit', 'onnx')[seed % 2]}")
        answers = {
            "table": db.predict("portable", "portable", keep="id").sort_values("id")["prediction"],
            "frame": db.predict("portable", frame)["prediction"],
            "file": pgfit.load_model(path).predict(frame),
        }

    for way, found in answers.items():
        np.testing.assert_allclose(found, expected["portable"], atol=1e-5, err_msg=way)


def test_an_unknown_key_beside_an_absent_feature_is_an_error(analyst, churn):
    with refused("42703", 'no column "age", but has the unknown "customer_years"'):
        analyst.run("""SELECT madlib.predict('churn', '{"customer_years": 30, "plan": "gold", "spend": 1}')""")

    stripped, nulled = analyst.rows(
        """SELECT madlib.predict_proba('churn', to_jsonb(c) - 'age'),
                  madlib.predict_proba('churn', to_jsonb(c) || '{"age": null}')
           FROM customers c WHERE id = 1"""
    )[0]
    assert stripped == nulled


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("type", "spellings"),
    [
        ("citext", ["Yes", "yes", "YES", "yEs"]),
        ("text COLLATE one_caseless", ["Sí", "sí", "SÍ", "si\u0301"]),
        ("varchar COLLATE one_plain", ["Sí", "si", "s-i", "SÌ"]),
    ],
)
def test_texts_that_postgresql_holds_equal_are_one_value(analyst, type, spellings):
    name = f"equal_{type[:4]}"
    analyst.run(
        f"""CREATE COLLATION IF NOT EXISTS one_caseless
                (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
            CREATE COLLATION IF NOT EXISTS one_plain
                (provider = icu, locale = 'und-u-ks-level1-ka-shifted', deterministic = false);
            CREATE TABLE {name} (x {type}, y {type});
            INSERT INTO {name} SELECT v, v FROM generate_series(1, 200) i, coalesce((%s::text[])[i %% 6], 'no') v""",
        spellings[:3],
    )

    fit(analyst, name, f"(TABLE {name})", "y", options={"epochs": 20}, **QUICK)

    assert len(analyst.value("SELECT classes FROM madlib.model_versions WHERE model = %s", name)) == 2
    answers = [analyst.value("SELECT madlib.predict_proba(%s, %s)", name, json.dumps({"x": x})) for x in spellings]
    assert answers == [answers[0]] * 4
    assert evaluate(analyst, name, f"(SELECT '{spellings[3]}' AS x, '{spellings[3]}' AS y)")["accuracy"] == 1


def test_only_the_columns_of_its_key_make_a_key(analyst):
    analyst.run(
        """CREATE TABLE included AS
           SELECT i AS account, i * 7 AS card, sin(i) AS x, i > 100 AS y FROM generate_series(1, 200) i;
           ALTER TABLE included ADD PRIMARY KEY (account) INCLUDE (y), ADD UNIQUE (card) INCLUDE (x)"""
    )

    fit(analyst, "included", "included", "y", options={"epochs": 1}, **QUICK)
    predict_table(analyst, "included", "included", "included_scores")

    assert analyst.value("SELECT features FROM madlib.model_versions WHERE model = 'included'") == ["x"]
    assert "y" not in analyst.one("SELECT * FROM included_scores LIMIT 1")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("places", [0, 3])
def test_money_has_its_currencys_decimal_places(server, client, locale_folder, tmp_path, places):
    name, source = f"coins{places}", tmp_path / "currency"
    source.write_text(CURRENCY.format(places=places))
    if shutil.which("localedef"):
        subprocess.run(["localedef", "--force", "-f", "UTF-8", "-i", source, locale_folder / name], capture_output=True)
    if not (locale_folder / name / "LC_MONETARY").exists():
        pytest.skip("localedef, with the package of locales, is not installed")
    client.run(f"SET lc_monetary = {name}")
    client.run(
        f"CREATE TABLE {name} AS SELECT i::money AS cost, 2 * i::money AS price FROM generate_series(10, 3000, 10) i"
    )
    fit(client, name, name, "price", options={"epochs": 20}, **QUICK)
    row = f"SELECT madlib.predict_value('{name}', {{}}) FROM {name} t WHERE cost = (SELECT max(cost) / 2 FROM {name})"
    answers = [client.value(row.format(input)) for input in ("t", "to_jsonb(t)", """'{"cost": 1500}'""")]
    frame = pd.DataFrame(client.rows("SELECT 1500::money"), columns=["cost"])
    client.run("RESET lc_monetary")
    predict_table(client, name, name, f"{name}_scores")
    answers += [client.value(row.format("t"))]
    answers += [client.value(f"SELECT prediction FROM {name}_scores ORDER BY cost OFFSET 149 LIMIT 1")]
    with pgfit.connect(make_dsn(server.dsn, user="analyst"), progress=False) as db:
        db.export_model(name, tmp_path / "coins.pgfit")
        answers += [
            db.predict(name, frame)["prediction"][0],
            pgfit.load_model(tmp_path / "coins.pgfit").predict(frame)[0],
        ]

    assert answers[0] == pytest.approx(3000, rel=0.05)
    assert answers == pytest.approx([answers[0]] * 7, rel=1e-6)
