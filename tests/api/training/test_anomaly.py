"""`fit` with the task "anomaly". What the detector finds is tested in tests/modules/anomaly."""

import pytest

from support.media import image_file
from support.sql import columns, evaluate, fit, predict_table, refused, workers

# Row 1 has a rare amount, and row 2 a common country with a common currency that is not its own.
PAYMENTS = """
    SELECT setseed(0.3);
    CREATE TABLE payments AS
    SELECT id, CASE id WHEN 1 THEN 900 ELSE 50 + 20 * random() END::numeric(6, 2) AS amount,
        (ARRAY['DE', 'US', 'JP'])[1 + mod(id, 3)] AS country,
        (ARRAY['EUR', 'USD', 'JPY'])[1 + mod(id + (id = 2)::int, 3)] AS currency,
        random() < 0.5 AS online, timestamptz '2024-01-01' + random() * interval '90 days' AS paid_at
    FROM generate_series(1, 600) id;
    ALTER TABLE payments ADD PRIMARY KEY (id);
"""
SCORES = "SELECT id, madlib.predict_value(%s, p) FROM payments p WHERE id <= 30 ORDER BY id"


@pytest.fixture(scope="module")
def odd(analyst):
    analyst.run(PAYMENTS)
    return fit(analyst, "odd", "payments", None, task="anomaly")


def test_the_odd_rows_come_first_with_the_columns_that_make_them_so(analyst, odd):
    predict_table(analyst, "odd", "payments", "pg_temp.odd_payments", reasons=2)

    ranked = analyst.rows("SELECT id, prediction, reasons FROM odd_payments ORDER BY prediction DESC")
    reasons = {id: [(own["feature"], own["value"]) for own in found] for id, _, found in ranked[:2]}
    explained = analyst.rows("SELECT e.* FROM payments p, madlib.explain_row('odd', p) e WHERE id = 2")

    assert (odd["task"], odd["training_rows"], odd["metrics"]) == ("anomaly", 600, {})
    assert columns(analyst, "odd_payments")[1] == ("prediction", "double precision")
    assert [score for _, score, _ in ranked] == pytest.approx([i / 600 for i in range(599, -1, -1)])
    assert analyst.rows("SELECT key::int, value FROM madlib.predict_rows('odd', 'payments') ORDER BY value DESC") == [
        row[:2] for row in ranked
    ]
    assert reasons[1][0] == ("amount", 900)
    assert set(reasons[2]) == {("country", "JP"), ("currency", "EUR")}
    assert {name for name, _ in explained[:2]} == {"country", "currency"}
    assert sum(share for _, share in explained) == pytest.approx(0.5, abs=0.01)
    assert dict(analyst.rows(SCORES, "odd")) == pytest.approx({id: score for id, score, _ in ranked if id <= 30})


def test_it_is_a_version_like_any_other_and_needs_no_worker(server, analyst, odd):
    with server.connect("analyst") as client:
        refit = fit(client, "odd", "payments", None, options={"deploy": False})
        client.run("SELECT madlib.import_model('odd_copy', madlib.export_model('odd'))")

        assert (refit["version"], refit["task"]) == (2, "anomaly")
        assert client.rows(SCORES, "odd_copy") == client.rows(SCORES, "odd@2") == analyst.rows(SCORES, "odd")
        assert not client.value("SELECT bool_or(drifted) FROM madlib.drift('odd_copy', 'payments')")
        assert "Nothing has drifted" in client.value("SELECT madlib.report('odd', 'payments')")
        assert not workers(client)


def test_it_takes_every_kind_of_column(analyst):
    analyst.run(
        """CREATE TABLE odd_things AS
        SELECT id, 'the parcel ' || mod(id, 17) || ' came on day ' || mod(id, 13) || ' and was fine' AS note,
            ARRAY[sin(id), cos(id), 1] AS vector, ARRAY['a', 't' || mod(id, 4)] AS tags,
            jsonb_build_object('size', mod(id, 10) + 0.5) AS details, '$' || 10 + mod(id, 7) || '.50' AS price,
            CASE mod(id, 2) WHEN 0 THEN %s ELSE %s END::bytea AS photo
        FROM generate_series(1, 200) id""",
        *(image_file([[shade] * 8] * 8) for shade in (10, 40)),
    )
    fit(analyst, "odd_things", "odd_things", None, task="anomaly")
    changes = {
        "note": "'zzz qqq'",
        "vector": "'{0, 0, 9}'",
        "tags": "'{t1, t2, t3}'",
        "details": """'{"size": 99}'""",
        "price": "'$500.00'",
        "photo": f"'\\x{image_file([[250] * 8] * 8).hex()}'",
    }
    for id, (name, value) in enumerate(changes.items(), 1):
        analyst.run(f"UPDATE odd_things SET {name} = {value} WHERE id = {id}")

    predict_table(analyst, "odd_things", "odd_things", "pg_temp.odd_scores", ["id"], reasons=1)

    found = analyst.rows("SELECT id, reasons->0->>'feature' FROM odd_scores ORDER BY prediction DESC LIMIT 6")
    assert sorted(found) == list(enumerate(changes, 1))


def test_what_needs_a_target_or_a_network_is_refused(analyst, odd):
    with refused("22023", "takes no target"):
        fit(analyst, "never", "payments", "amount", task="anomaly")
    with refused("22023", 'no use for "architecture", "epochs"'):
        fit(analyst, "never", "payments", None, task="anomaly", architecture="[8]", options={"epochs": 2})
    with refused("22000", "too few rows"):
        fit(analyst, "never", "(SELECT * FROM payments WHERE false)", None, task="anomaly")
    with refused("22004", "target"):
        fit(analyst, "never", "payments", None)
    with refused("42809", "no target"):
        evaluate(analyst, "odd", "payments")
    with refused("42809", "predict_value"):
        analyst.run("SELECT madlib.predict_proba('odd', p) FROM payments p")
    with refused("0A000", "no trained network"):
        analyst.run("SELECT madlib.embed('odd', p) FROM payments p")
