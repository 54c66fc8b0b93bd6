"""Drift and reasons, on related features."""

from support.sql import fit, predict_table

# Each member visits at a pace of their own that never changes, for 600 days.
CLUB = """
    CREATE TABLE members (id int PRIMARY KEY, joined date, worth_a_gift float8);
    CREATE TABLE visits (member_id int REFERENCES members, came_at timestamp, spent float8);
    INSERT INTO members SELECT m, date '2021-12-31' - m % 300 FROM generate_series(1, 400) m;
    INSERT INTO visits SELECT id, timestamp '2022-01-01' + (day + draw(day, id)) * interval '1 day', draw(id, day + 800)
        FROM members, generate_series(0, 599) day WHERE draw(id, day) < 0.02 + 0.2 * draw(id, -3) ^ 2;
    UPDATE members SET worth_a_gift = (SELECT sum(spent * (1 + 2 * (came_at > '2022-08-02')::int)) FROM visits
        WHERE member_id = id AND came_at < '2022-09-01')"""


def test_time_alone_is_no_drift_and_a_change_of_pace_is(shop, undone):
    shop.run(CLUB)
    rows = "(SELECT *, date '{}' AS as_of FROM members)".format
    fit(shop, "club", rows("2022-09-01"), "worth_a_gift", options={"related": True, "as_of": "as_of", "epochs": 2})
    query = "SELECT feature, drifted FROM madlib.drift('club', %s) WHERE feature IS NOT NULL"

    steady = dict(shop.rows(query, rows("2023-08-01")))
    shop.run("DELETE FROM visits WHERE came_at >= '2023-01-01' AND draw(member_id, (spent * 1e6)::int) < 0.7")

    assert "sum of visits.spent" in steady
    assert [name for name, drifted in steady.items() if drifted] == []
    assert any(drifted for _, drifted in shop.rows(query, rows("2023-08-01")))


def test_reasons_name_related_features(shop, late, undone):
    predict_table(shop, "late", "(SELECT * FROM orders WHERE was_late LIMIT 50)", "why_late", reasons=1)

    assert shop.value("SELECT mode() WITHIN GROUP (ORDER BY reasons->0->>'feature') FROM why_late") == (
        "sum of items.quantity"
    )
