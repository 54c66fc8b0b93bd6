"""Scoring with related features: by rows and tables, as other roles, and after the tables or the model have moved."""

import json
import re
import subprocess

import pytest

from pgfit.modules.exchange.bundle import Bundle
from support.sql import columns, predict_table, refused

AT = "(SELECT *, timestamptz '2024-10-01 12:00+00' AS as_of FROM shop.buyers)"
ONE = """SELECT madlib.predict_proba(%s, '{"id": 42, "country": "nl", "region": 1, "as_of": "2024-10-01"}', true)"""


def by_rows(client, model, source):
    return dict(client.rows(f"SELECT id, madlib.predict_proba(%s, s, true) FROM {source} s WHERE id %% 5 = 0", model))


def by_table(client, model, source, **options):
    predict_table(client, model, source, "pg_temp.related_scores", ["id"], **options)
    scores = dict(client.rows("SELECT id, probability FROM related_scores WHERE id % 5 = 0"))
    client.run("DROP TABLE related_scores")
    return pytest.approx(scores, abs=1e-5)


def test_rows_and_tables_agree_at_any_time_and_in_any_zone(shop, late, lapse, undone):
    then = by_rows(shop, "lapse", AT)
    shop.run("SET LOCAL TimeZone = 'Asia/Tokyo'")

    assert then == by_table(shop, "lapse", AT) == by_rows(shop, "lapse", AT)
    assert then == by_table(shop, "lapse", "buyers", as_of="2024-10-01 14:00+02")
    assert then == by_table(shop, "lapse", "(SELECT *, timestamp '2024-10-01 12:00' AS t FROM buyers)", as_of="t")
    assert by_rows(shop, "lapse", "buyers") == by_table(shop, "lapse", "buyers") != then
    assert by_rows(shop, "late", "orders") == by_table(shop, "late", "orders")


def test_predict_rows_looks_up_related_rows_without_writing(shop, lapse, undone):
    unnamed = f"(SELECT id AS buyer, * FROM {AT} b)"
    shop.run("SET TRANSACTION READ ONLY")

    query = "SELECT key::int, probability FROM madlib.predict_rows('lapse', %s, 'buyer') WHERE mod(key::int, 5) = 0"

    assert dict(shop.rows(query, unnamed)) == pytest.approx(by_rows(shop, "lapse", AT), abs=1e-5)


def test_a_new_event_changes_the_next_score(shop, lapse, undone):
    score = "SELECT madlib.predict_proba('lapse', b, true) FROM buyers b WHERE id = 42"
    before = shop.value(score)

    shop.run("INSERT INTO orders SELECT -d, 42, now() - d * interval '3 days', NULL, 50 FROM generate_series(1, 30) d")

    assert shop.value(score) < before - 0.01


def test_the_feature_query_runs_and_its_rows_score_alike(shop, lapse, undone):
    shop.run("CREATE TABLE computed AS " + shop.value("SELECT madlib.feature_query('lapse', %s)", AT))
    expected = by_table(shop, "lapse", AT)

    shop.run("DROP TABLE orders CASCADE")

    assert by_rows(shop, "lapse", "computed") == expected
    assert shop.value("SELECT count(*) FROM computed") == 200


def test_the_other_functions_see_the_features(shop, lapse, undone):
    names = {name for (name,) in shop.rows("SELECT feature FROM madlib.explain('lapse', 'buyers')")}

    assert {
        name for (name,) in shop.rows("SELECT feature FROM buyers b, madlib.explain_row('lapse', b) WHERE id = 1")
    } == names
    assert names <= {name for (name,) in shop.rows("SELECT feature FROM madlib.drift('lapse', %s)", AT)}
    assert predict_table(shop, "lapse", "buyers", "lapse_reasons", reasons=2, as_of="2024-10-01") == 200
    assert predict_table(shop, "lapse", "buyers", "lapse_reasons", if_exists="replace") == 200
    predict_table(shop, "lapse", "(SELECT id, country, region, joined FROM buyers)", "keyless")
    assert [name for name, _ in columns(shop, "keyless")][:5] == ["id", "country", "region", "joined", "prediction"]


@pytest.mark.parametrize(
    ("change", "sqlstate", "fragment"),
    [
        ("ALTER TABLE orders RENAME TO sales", "42P01", 'relation "shop.orders" does not exist'),
        ("ALTER TABLE orders RENAME ordered_at TO t", "42703", 'column "ordered_at" does not exist in "shop.orders"'),
    ],
)
@pytest.mark.parametrize("call", [ONE, "SELECT madlib.predict_table(%s, 'buyers', 'never')"])
def test_a_changed_table_is_one_error(shop, lapse, undone, change, sqlstate, fragment, call):
    shop.run(ONE, "lapse")
    shop.run(change)

    with refused(sqlstate, fragment):
        shop.run(call, "lapse")


def test_an_input_needs_its_key(shop, lapse):
    with refused("42703", 'no column "id"'):
        shop.run("""SELECT madlib.predict('lapse', '{"country": "nl", "region": 1}')""")
    with refused("42804", "must name its columns"):
        shop.run("SELECT madlib.predict('lapse', ARRAY[1, 2])")


def test_another_role_looks_up_with_its_own_rights(shop, stranger, lapse):
    shop.run("SELECT madlib.grant_model('lapse', 'stranger'); GRANT USAGE ON SCHEMA shop TO stranger")
    with refused("42501", 'permission denied for "shop.'):
        stranger.run(ONE, "lapse")

    shop.run("GRANT SELECT ON ALL TABLES IN SCHEMA shop TO stranger")

    assert stranger.value(ONE, "lapse") == shop.value(ONE, "lapse")
    shown = stranger.rows("SELECT feature FROM madlib.explain('lapse', 'shop.buyers')")
    shown += stranger.rows("SELECT features::text FROM madlib.model_versions WHERE model = 'lapse'")
    assert not any(re.search(" = [^#]", name) for (name,) in shown)
    with refused("42501", "what it has learned"):
        stranger.run("SELECT madlib.feature_query('lapse')")


def test_a_model_does_not_run_its_owners_code_as_another_role(shop, stranger, lapse):
    shop.run("""SELECT madlib.grant_model('lapse', 'stranger'); GRANT USAGE ON SCHEMA shop TO stranger;
        GRANT SELECT ON ALL TABLES IN SCHEMA shop TO stranger; ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY drawn ON orders USING (draw(id, 1) < 2)""")
    try:
        with refused("42501", "the function shop.draw"):
            by_table(stranger, "lapse", AT)
        shop.run("ALTER POLICY drawn ON orders USING (current_user = 'stranger')")
        assert by_rows(shop, "lapse", AT) == by_table(stranger, "lapse", AT)
    finally:
        shop.run("DROP POLICY drawn ON orders; ALTER TABLE orders DISABLE ROW LEVEL SECURITY")


def test_an_import_scores_alike_and_takes_no_sql(shop, lapse, undone):
    bundle = Bundle.unpack(bytes(shop.value("SELECT madlib.export_model('lapse')")))
    encoding = json.loads(bundle.version.parts["encoding"])
    encoding["features"]["related"]["future"]["outcome"]["text"] = "= 0 OR 1 ="
    changed = bundle.version.with_parts({"encoding": json.dumps(encoding).encode()})

    shop.run("SELECT madlib.import_model('moved', %s)", bundle.pack())

    assert shop.value(ONE, "moved") == pytest.approx(shop.value(ONE, "lapse"), abs=1e-5)
    assert (
        Bundle.unpack(bytes(shop.value("SELECT madlib.export_model('moved')"))).version.encoding.related.chosen_by
        is None
    )
    with refused("22000", "do not fit together"):
        shop.run("SELECT madlib.import_model('moved', %s)", Bundle(changed, bundle.facts).pack())


@pytest.mark.slow
def test_a_dump_keeps_the_version(server, admin, shop, lapse):
    admin.run("CREATE DATABASE related_copy")
    try:
        dump = [server.bindir / "pg_dump", server.dsn, "--schema=shop", "--schema=pgfit_models", "--extension=pgfit"]
        with server.connect(server.superuser, "related_copy") as copy:
            copy.run("CREATE EXTENSION pgfit CASCADE")
        restore = [server.bindir / "psql", "-X", server.dsn_of(server.superuser, "related_copy")]
        subprocess.run(restore, input=subprocess.check_output(dump), capture_output=True, check=True)

        with server.connect("analyst", "related_copy") as copy:
            assert copy.value(ONE, "lapse") == shop.value(ONE, "lapse")
    finally:
        admin.run("DROP DATABASE related_copy WITH (FORCE)")
