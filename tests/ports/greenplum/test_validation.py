"""The choice of a split, standard errors and outliers, from rows that lie on several segments."""

import pytest

from support.sql import fit

pytestmark = pytest.mark.greenplum


def test_entities_and_outliers_are_found_across_segments(analyst):
    analyst.run(
        """CREATE TABLE stays AS
           SELECT id, id / 6 AS patient_id, random() AS x,
               CASE WHEN id = 7 THEN 9999999 ELSE 100 + 20 * sin((id / 6)::float8 ^ 2) + random() END AS cost
           FROM generate_series(0, 599) id DISTRIBUTED BY (id)"""
    )
    analyst.notices.clear()

    result = fit(analyst, "stays", "stays", "cost", features=["x"], architecture="[4]", options={"epochs": 2})

    said = "".join(analyst.notices)
    assert 'holding out whole groups of "patient_id"' in said
    assert 'left out 1 row whose "cost" is a gross outlier: 9999999' in said
    assert result["training_rows"] in (479, 480)
    assert 0.5 < result["metrics"]["rmse_se"] < 5


def test_near_copies_are_linked_across_segments_and_unreadable_values_named(analyst):
    analyst.run(
        """CREATE TABLE retaken AS
           SELECT a + random() / 500 AS a, b + random() / 500 AS b, '$' || round((900 * c + random())::numeric, 2) c, y
           FROM (SELECT random() a, random() b, random() c, random() < 0.5 y FROM generate_series(1, 100)) originals,
               generate_series(1, 5)
           DISTRIBUTED RANDOMLY"""
    )
    analyst.notices.clear()

    result = fit(analyst, "retaken", "retaken", "y", architecture="[4]", options={"epochs": 2})
    analyst.run(
        """UPDATE retaken SET c = 'a lot' WHERE a = (SELECT max(a) FROM retaken);
           SELECT madlib.predict_table('retaken', 'retaken', 'retaken_scored')"""
    )

    said = "".join(analyst.notices)
    assert 'holding out whole groups of near-copies in "a", "b", "c"' in said
    assert result["training_rows"] == 80 * 5
    assert said.count('the value "a lot" of column "c" counts as NULL') == 1
