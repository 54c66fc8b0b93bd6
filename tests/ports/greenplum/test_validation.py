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
