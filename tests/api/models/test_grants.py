"""What the privileges "score" and "read" allow, and what a model's owner gains by its anchor."""

import json

import pytest

from support.sql import refused
from support.stored import POINTS, SCORE, store

ROW = """'{"x": 0.5, "k": "b"}'"""
SOURCE = f"$${POINTS}$$"
SCORING = (
    f"SELECT madlib.predict(%(m)s, {ROW}), madlib.predict_proba(%(m)s || '@1', {ROW})",
    f"SELECT * FROM madlib.evaluate(%(m)s, {SOURCE})",
    f"SELECT * FROM madlib.confusion_matrix(%(m)s, {SOURCE})",
    f"SELECT * FROM madlib.explain(%(m)s, $$(SELECT * FROM {POINTS} p LIMIT 20)$$)",
    f"""SELECT madlib.predict_table(%(m)s, {SOURCE}, 'pg_temp.granted', options => '{{"if_exists": "replace"}}');
        SELECT id, probability FROM granted ORDER BY id""",
)
READING = (
    f"SELECT madlib.embed(%(m)s, {ROW})",
    f"SELECT madlib.explain_row(%(m)s, {ROW})",
    f"SELECT coalesce(madlib._relay_score(%(m)s, 'embedding', {ROW}, false, NULL), madlib._raise())",
    "SELECT madlib.export_model(%(m)s)",
    "SELECT madlib.report(%(m)s)",
    f"SELECT madlib.report(%(m)s, {SOURCE})",
)
COPYING = f"SELECT madlib.fit('copied', {SOURCE}, 'y', options => %s)"
PARTS = "SELECT name FROM madlib._usable_parts JOIN madlib._usable_versions USING (model_id, version) WHERE model = %s"


def rows(client, query, model):
    return client.rows(query.replace("%(m)s", f"'{model}'"))


def check_reads_nothing(client, model):
    for query in (*READING, f"SELECT madlib.embed(%(m)s, {ROW}, 'no such layer')"):
        with refused("42501", "privilege 'read'"):
            rows(client, query, model)
    with refused("42501", "privilege 'read'"):
        client.run(COPYING, json.dumps({"warm_start": model}))
    assert client.rows(PARTS, model) == []


@pytest.mark.parametrize("file", ["small", "prior_fitted"])
def test_a_grant_lets_a_role_score_and_read_nothing(admin, analyst, stranger, file):
    model = store(admin, f"granted {file}", file=file)

    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", model)

    for query in SCORING:
        assert rows(stranger, query, model) == rows(analyst, query, model) != []
    check_reads_nothing(stranger, model)
    assert analyst.rows(PARTS, model)


def test_a_role_that_may_score_can_do_so_in_workers(admin, analyst, stranger):
    model = store(admin, "granted to workers")
    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", model)
    query = f"""SELECT madlib.predict_table(%s, {SOURCE}, 'pg_temp.spread', options => '{{"segments": 2}}')"""

    assert stranger.value(query, model) == 300


def test_a_pretrained_network_is_copied_only_by_a_role_that_may_read_it(admin, analyst, stranger):
    network = store(admin, "granted network", file="pretrained")
    analyst.run("SELECT madlib.grant_model(%s, 'stranger', 'score')", network)

    with refused("42501", "privilege 'read'"):
        stranger.run(COPYING, json.dumps({"pretrained": network}))
    analyst.run("SELECT madlib.grant_model(%s, 'stranger', 'read')", network)
    stranger.run(COPYING, json.dumps({"pretrained": network}))
    stranger.run("SELECT madlib.drop_model('copied')")


def test_what_a_reader_loaded_is_out_of_reach_after_a_downgrade_and_under_another_role(server, admin, analyst):
    model = store(admin, "downgraded")
    admin.run("CREATE ROLE peruser; CREATE ROLE scorer; CREATE ROLE either LOGIN NOINHERIT IN ROLE peruser, scorer")
    analyst.run("SELECT madlib.grant_model(%s, 'peruser', 'read'), madlib.grant_model(%s, 'scorer')", model, model)
    with server.connect("either") as client:
        client.run("SET ROLE peruser")
        for query in READING[:4]:
            assert rows(client, query, model)

        client.run("SET ROLE scorer")
        check_reads_nothing(client, model)
        analyst.run("SELECT madlib.grant_model(%s, 'peruser', 'score')", model)
        client.run("SET ROLE peruser")
        check_reads_nothing(client, model)
        assert client.value(SCORE, model) == analyst.value(SCORE, model)
        analyst.run("SELECT madlib.revoke_model(%s, 'peruser')", model)
        with refused("42501", "permission denied"):
            client.value(SCORE, model)


def test_no_view_shows_a_role_that_may_score_how_the_model_was_made(admin, analyst, stranger):
    model = store(admin, "discreet")
    admin.run(
        """WITH v AS (UPDATE pgfit_models.versions SET source = 'hush', compile_params = 'hush', fit_params = 'hush',
                          options = '"hush"' FROM pgfit_models.models WHERE id = model_id AND name = %s RETURNING id)
           INSERT INTO pgfit_models.epochs SELECT id, 1, 1, 1, 1, 1, '"hush"', 1 FROM v""",
        model,
    )
    views = admin.rows("SELECT viewname FROM pg_views WHERE schemaname = 'madlib' AND viewname <> '_usable_parts'")

    def shown():
        return str([stranger.rows(f"TABLE madlib.{view}") for (view,) in views]).count("hush")

    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", model)
    assert shown() == 0
    assert stranger.value("SELECT deployed FROM madlib.model_versions WHERE model = %s", model)
    analyst.run("SELECT madlib.grant_model(%s, 'stranger', 'read')", model)
    assert shown() == 5
    with refused("22023", "privilege"):
        analyst.run("SELECT madlib.grant_model(%s, 'stranger', 'write')", model)


def test_an_anchor_gives_its_owner_no_place_to_store_rows(admin, stranger):
    store(admin, "anchored", "stranger")
    stranger.run("""SELECT madlib.create_study('anchored', '{"x": [1]}')""")

    for table, prefix in (("models", "model"), ("studies", "study")):
        id = admin.value(f"SELECT id FROM pgfit_models.{table} WHERE name = 'anchored'")
        for sqlstate, statement in (
            ("42809", "ALTER TABLE {} ADD note text"),
            ("55000", "INSERT INTO {} DEFAULT VALUES"),
            ("42501", "CREATE OR REPLACE VIEW {} AS SELECT true AS anchor, 1 AS note"),
        ):
            with refused(sqlstate, "", hint=False):
                stranger.run(statement.format(f"pgfit_models.{prefix}_{id}"))
