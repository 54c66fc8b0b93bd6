"""On the coordinator and on the segments, a grant lets a role score and no more."""

import pytest

from support.sql import evaluate, refused

pytestmark = pytest.mark.greenplum


def test_a_role_that_may_only_score_reaches_nothing_that_it_loaded_as_a_reader(cluster, analyst, stranger, churn):
    customers = f"{cluster.analyst}.customers"
    embeddings = (
        f"SELECT count(madlib.embed('churn', c)) FROM {customers} c WHERE id < 20",
        """SELECT madlib.embed('churn', '{"age": 30, "plan": "gold", "spend": 5}')""",
    )
    analyst.run(f"GRANT USAGE ON SCHEMA {cluster.analyst} TO PUBLIC; GRANT SELECT ON customers TO PUBLIC")
    analyst.run("SELECT madlib.grant_model('churn', %s, 'read')", cluster.stranger)
    try:
        for query in embeddings:
            assert stranger.value(query)

        analyst.run("SELECT madlib.grant_model('churn', %s, 'score')", cluster.stranger)

        for query in embeddings:
            with refused("42501", "privilege 'read'"):
                stranger.run(query)
        assert stranger.rows("SELECT name FROM madlib._usable_parts") == []
        assert stranger.value(f"SELECT count(madlib.predict('churn', c)) FROM {customers} c") == 1000
        assert stranger.value("SELECT madlib.predict_table('churn', %s, 'granted_scores')", customers) == 1000
        assert evaluate(stranger, churn, customers) == evaluate(analyst, churn, customers)
    finally:
        analyst.run("SELECT madlib.revoke_model('churn', %s)", cluster.stranger)
