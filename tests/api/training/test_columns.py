"""Raw columns of every type, as features and as labels."""

import pytest

from support.sql import evaluate, fit, refused

# Each expression takes its value from n, which runs from 0 to 9.
FEATURES = {
    "small": "n::int2",
    "big": "n * 1000000000000",
    "single": "(n / 7.0)::real",
    "double": "(n + 0.1234567890123456)::float8 * 1e-30",
    "exact": "(n / 3.0)::numeric(8, 3)",
    "price": "(n * 1234.56 - 3000)::money",
    "flag": "n > 4",
    "word": "'wörd \"' || n",
    "padded": "n::char(5)",
    "mood": "(enum_range(NULL::mood))[1 + n / 5]",
    "bounded": "n::digit",
    "day": "DATE '2020-01-01' + n * 100",
    "ancient": "DATE '0044-03-15 BC' + n",
    "moment": "TIMESTAMP '2020-01-01 03:00' + n * INTERVAL '31 hours'",
    "instant": "TIMESTAMPTZ '2020-01-01 03:00+02' + n * INTERVAL '31 hours'",
    "clock": "TIME '01:30' + n * INTERVAL '2 hours'",
    "zoned": "TIMETZ '01:30+05' + n * INTERVAL '1 hour'",
    "span": "n * INTERVAL '1 month -2 days 03:00:00.5'",
    "host": "('10.0.0.' || n)::inet",
    "list": "ARRAY[n, 1, NULL]",
    "cube": "ARRAY[[[n, 0.5]], [[2, -n]]]::real[]",
    "bits": "ARRAY[n > 2, n > 6]",
}
ODD_SETTINGS = (
    "SET LOCAL extra_float_digits = -10; SET LOCAL TimeZone = 'Asia/Kathmandu'; SET LOCAL DateStyle = 'German'; "
    "SET LOCAL IntervalStyle = sql_standard; SET LOCAL standard_conforming_strings = off;"
)


@pytest.fixture(scope="module")
def everything(analyst):
    """Each column is made from a random n of its own, and the target counts the columns whose n is 5 or more."""
    analyst.run("CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE DOMAIN digit AS int CHECK (VALUE < 10)")
    drawn = ", ".join(f"floor(random() * 10)::int AS {name}_n" for name in FEATURES)
    values = ", ".join(f"(SELECT {sql} FROM (SELECT {name}_n) v(n)) AS {name}" for name, sql in FEATURES.items())
    total = " + ".join(f"{name}_n / 5" for name in FEATURES)
    analyst.run(
        f"SELECT setseed(0.5); CREATE TABLE everything AS SELECT id, {values}, ({total})::float8 + 0.5 AS y "
        f"FROM (SELECT id, {drawn} FROM generate_series(1, 3000) id) drawn"
    )
    analyst.run("ALTER TABLE everything ADD PRIMARY KEY (id)")
    fit(analyst, "everything", "everything", "y", options={"epochs": 15})
    return "everything"


def test_every_type_is_a_feature_and_is_learned_from(analyst, everything):
    version = analyst.one("SELECT features, metrics FROM madlib.model_versions WHERE model = %s", everything)

    assert version["features"] == list(FEATURES)
    assert version["metrics"]["r2"] > 0.7


@pytest.mark.parametrize("name", FEATURES)
def test_each_type_moves_the_prediction_the_right_way(analyst, everything, name):
    others = ", ".join(other for other in FEATURES if other != name)
    means = analyst.rows(
        f"SELECT avg(madlib.predict_value('everything', r)) FROM unnest(ARRAY[1, 8]) n, "
        f"LATERAL (SELECT {FEATURES[name]} AS {name}, {others} FROM everything WHERE id <= 20) r GROUP BY n ORDER BY n"
    )

    assert 0.5 < means[1][0] - means[0][0] < 1.7


def test_rows_json_and_tables_score_alike_under_any_session_settings(analyst, everything):
    by_row = "SELECT madlib.predict_value('everything', e)::numeric FROM everything e WHERE id <= 30 ORDER BY id"
    by_json = by_row.replace("', e)", "', to_jsonb(e))")
    by_table = (
        "SELECT madlib.predict_table('everything', '(SELECT * FROM everything WHERE id <= 30)', 'alike', ARRAY['id'], "
        """'{"if_exists": "replace"}'); SELECT prediction::numeric FROM alike ORDER BY id"""
    )
    expected = [float(value) for (value,) in analyst.rows(by_row)]

    for query in (by_json, by_table, ODD_SETTINGS + by_row, ODD_SETTINGS + by_table):
        assert [float(value) for (value,) in analyst.rows(query)] == pytest.approx(expected, abs=1e-4)


def test_null_scores_in_every_column_though_training_saw_none(analyst, everything):
    analyst.run("CREATE TABLE nothing (LIKE everything); INSERT INTO nothing (id) VALUES (1)")

    analyst.run("SELECT madlib.predict_table('everything', 'nothing', 'nothing_scored', ARRAY['id'])")

    by_row = analyst.value("SELECT madlib.predict_value('everything', n) FROM nothing n")
    assert 0 < by_row < len(FEATURES)
    assert analyst.value("SELECT prediction FROM nothing_scored") == pytest.approx(by_row, abs=1e-4)


def test_extreme_and_unseen_values_score(analyst, everything):
    analyst.run(
        "CREATE TABLE extreme AS SELECT * FROM everything WHERE id = 1; UPDATE extreme SET single = 'NaN', "
        "double = 1e308, exact = 'NaN', day = 'infinity', instant = '-infinity', word = 'new', "
        "cube = ARRAY[[['Infinity', 'NaN']], [[NULL, '-Infinity']]]::real[], list = '{}'"
    )
    analyst.run("SELECT madlib.predict_table('everything', 'extreme', 'extreme_scored', ARRAY['id'])")

    by_row = analyst.value("SELECT madlib.predict_value('everything', e) FROM extreme e")
    assert abs(by_row) < 100
    assert analyst.value("SELECT prediction FROM extreme_scored") == pytest.approx(by_row, abs=1e-4)


def test_null_nan_and_infinity_are_learned_from(analyst):
    source = """(SELECT (ARRAY[NULL, 'NaN', 'Infinity', '-Infinity', g / 1200.0, 1e300])[1 + g % 6]::float8 AS x,
                        CASE WHEN g % 7 > 0 THEN 'a' END AS word, g % 6 < 2 OR g % 7 = 0 AS y
                 FROM generate_series(1, 1200) g)"""

    assert fit(analyst, "missing", source, "y", options={"epochs": 10})["metrics"]["accuracy"] == 1


def test_useless_columns_are_left_out_with_a_notice_and_not_needed_for_scoring(analyst):
    analyst.run(
        """CREATE TABLE cluttered (code text PRIMARY KEY, serial_number serial, email text UNIQUE, same int,
                                   empty text, note text, spot point, x float8, y boolean);
           INSERT INTO cluttered (code, email, same, note, spot, x, y)
           SELECT g, g || '@example.org', 5, md5(g::text), point(g, g), g % 10, g % 10 > 4
           FROM generate_series(1, 200) g"""
    )

    fit(analyst, "cluttered", "cluttered", "y", options={"epochs": 10})

    assert {notice for notice in analyst.notices if notice.startswith("left out")} == {
        'left out "code", "serial_number", "email": a key',
        'left out "spot": type point cannot be a feature',
        'left out "same": constant',
        'left out "empty": all NULL',
        'left out "note": nearly every value is different',
    }
    assert analyst.value("SELECT madlib.predict('cluttered', r) FROM (SELECT 9 AS x) r") == "true"


@pytest.mark.slow
def test_a_category_with_100000_values_keeps_a_bounded_vocabulary(analyst, admin):
    analyst.run(
        """CREATE TABLE wide AS SELECT 'shop ' || shop AS shop, shop % 2 = 0 AS y
           FROM (SELECT g FROM generate_series(1, 100000) g
                 UNION ALL SELECT g % 100 FROM generate_series(1, 50000) g) s(shop)"""
    )

    fit(analyst, "wide", "wide", "y", options={"epochs": 2})

    assert evaluate(analyst, "wide", "(SELECT * FROM wide WHERE length(shop) < 8)")["accuracy"] == 1
    sizes = "SELECT sum(length(data)) FROM pgfit_models.parts JOIN pgfit_models.models m ON id = model_id"
    assert admin.value(sizes + " WHERE m.name = 'wide'") < 1_000_000


@pytest.mark.slow
def test_the_encoding_is_fitted_on_training_rows_only(analyst):
    training = "(SELECT g % 3 AS x, chr(97 + g % 3) AS word, g % 3 = 0 AS y FROM generate_series(1, 60) g)"
    held_out = "(SELECT {} AS x, '{}' AS word, true AS y)"
    scores = []
    for odd in (held_out.format(1, "a"), held_out.format(10**9, "never trained on")):
        fit(analyst, "blind", training, "y", validation=odd, architecture="[8]", options={"epochs": 1})
        scores.append(analyst.value("""SELECT madlib.predict_proba('blind', '{"x": 2, "word": "b"}')"""))

    assert scores[0] == scores[1]


def test_the_columns_option_changes_how_a_column_is_read(analyst):
    source = """(SELECT 10000 + g % 20 AS zip, (2 ^ (g % 31))::text AS size, (g % 2 * 10 + g % 31)::float8 + 0.5 AS y
                 FROM generate_series(1, 1500) g)"""
    options = {"columns": {"ZIP": "category", "size": "log2"}, "epochs": 15}

    assert fit(analyst, "overridden", source, "y", options=options)["metrics"]["r2"] > 0.99
    predicted = analyst.value("""SELECT madlib.predict_value('overridden', '{"zip": 10001.0, "size": 1024}')""")
    assert predicted == pytest.approx(20.5, abs=1.5)


def test_pgvector_columns(analyst, admin):
    if not admin.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server has no pgvector")
    admin.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    analyst.run("SELECT setseed(0); CREATE TABLE vectors AS "
        "SELECT ARRAY[g % 10, random()]::vector(2) AS v, g % 10 > 4 AS y "
                "FROM generate_series(1, 300) g")  # fmt: skip

    assert fit(analyst, "vectors", "vectors", "y", options={"epochs": 20})["metrics"]["accuracy"] == 1
    for value in ("'[9, 0.5]'::vector", "ARRAY[9, 0.5]", "'{9, 0.5}'", "(SELECT v FROM vectors v WHERE y LIMIT 1)"):
        assert analyst.value(f"SELECT madlib.predict('vectors', {value})") == "true"
    with refused("2202E", "takes 2 values"):
        analyst.run("SELECT madlib.predict('vectors', ARRAY[1, 2, 3])")


@pytest.mark.slow_after(4)
@pytest.mark.parametrize(
    ("type", "first", "second"),
    [
        ("text", 'it\'s "a", {b}\\', ""),
        ("text", "NULL", "ñ\n%s $1"),
        ("char(4)", "a", "b c"),
        ("bigint", "9007199254740993", "9007199254740992"),
        ("numeric(4, 2)", "1.00", "-2.50"),
        ("real", "0.1", "1e+20"),
        ("money", "1.50", "2000"),
        ("date", "2024-02-01", "0044-03-15 BC"),
        ("timestamptz", "2024-02-01 10:00:00.123456+05", "infinity"),
        ("interval", "-1 day +02:00", "1 year"),
        ("uuid", "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"),
        ("mood", "happy", "sad"),
        ("digit", "3", "7"),
        ("int[]", "{1,2}", "{}"),
        ("jsonb", '{"a": 1}', "null"),
    ],
)
def test_labels_come_back_as_they_were_stored(analyst, everything, type, first, second):
    analyst.run("DROP TABLE IF EXISTS labels, labels_scored")
    analyst.run(
        f"CREATE TABLE labels AS SELECT g %% 2 AS x, (ARRAY[%s, %s])[1 + g %% 2]::{type} AS y "
        "FROM generate_series(1, 200) g",
        first,
        second,
    )

    fit(analyst, "labels", "labels", "y", task="classification", architecture="[8]", options={"epochs": 25})
    analyst.run(ODD_SETTINGS + "SELECT madlib.predict_table('labels', 'labels', 'labels_scored')")

    assert analyst.value(f"SELECT bool_and(madlib.predict('labels', l)::{type} = y) FROM labels l")
    assert analyst.value("SELECT bool_and(prediction = y AND pg_typeof(prediction) = pg_typeof(y)) FROM labels_scored")
    assert evaluate(analyst, "labels", "labels")["accuracy"] == 1


def test_the_positive_class_of_an_enum_is_its_later_value(analyst, everything):
    source = "(SELECT small, mood FROM everything)"

    fit(analyst, "moods", source, "mood", architecture="[8]", options={"epochs": 1})

    assert analyst.value("SELECT classes FROM madlib.model_versions WHERE model = 'moods'") == ["sad", "happy"]


@pytest.mark.slow
def test_a_real_read_as_a_category_is_the_same_in_a_row_and_in_a_table(analyst):
    source = "(SELECT (g % 3 / 10.0)::real AS x, g % 3 = 1 AS y FROM generate_series(1, 90) g)"

    fit(analyst, "tenths", source, "y", options={"columns": {"x": "category"}, "epochs": 10})

    assert analyst.value(f"SELECT bool_and(madlib.predict('tenths', r)::bool = y) FROM {source} r")
