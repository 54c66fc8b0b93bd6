import pytest

from support.sql import evaluate, fit

pytestmark = pytest.mark.greenplum


def test_the_segments_agree_on_how_untidy_columns_are_read(analyst):
    analyst.run(
        """SELECT setseed(0); CREATE TABLE untidy AS
           SELECT id, to_char(9000 * a, 'FM$999,990.00') AS amount, CASE WHEN b < .3 THEN -9999 ELSE b END AS level,
               id % 41 AS store, CASE WHEN c < .5 THEN ARRAY[id % 7, 99] ELSE ARRAY[id % 7] END AS items,
               ('{"box": {"size": ' || d || '}}')::jsonb AS attrs,
               (ARRAY['no', 'NO', 'no', 'yes', 'Yes', 'yes'])[1 + id % 3
                   + 3 * (a + (b >= .3)::int * b + id % 41 * 17 % 41 / 20.0 + (c < .5)::int + d > 3)::int] AS y
           FROM (SELECT id, random() AS a, random() AS b, random() AS c, random() AS d
                 FROM generate_series(1, 1500) id) drawn DISTRIBUTED BY (id)"""
    )

    fit(analyst, "untidy", "untidy", "y", options={"epochs": 20})
    (notice,) = (notice for notice in analyst.notices if notice.startswith("reading"))
    analyst.run("SELECT madlib.predict_table('untidy', 'untidy', 'untidy_scores', ARRAY['id'])")

    gaps = "SELECT max(abs(madlib.predict_proba('untidy', u, 'yes') - probability)) FROM untidy u JOIN untidy_scores"
    assert all(part in notice for part in ("in text", "-9999", '"store" as codes', '"items" as tags', "JSON"))
    assert evaluate(analyst, "untidy", "untidy")["accuracy"] > 0.88
    assert analyst.value(gaps + " USING (id) WHERE id < 9") < 1e-5
