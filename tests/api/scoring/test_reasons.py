"""The option `reasons` of `predict_table`."""

import pytest

from support.sql import columns, predict_table, refused

EXPLAINED = "SELECT feature, contribution FROM houses h, madlib.explain_row(%s, h) WHERE id = %s"


@pytest.mark.parametrize("source", ["houses", "(SELECT * FROM houses WHERE mod(id, 100) = 0)"])
def test_reasons_are_the_largest_contributions_with_the_rows_values(analyst, price, source):
    predict_table(analyst, price, source, "pg_temp.reasoned", ["id"], reasons=2, if_exists="replace")

    query = "SELECT id, reasons, to_json(h) FROM reasoned JOIN houses h USING (id) WHERE mod(id, 100) = 0"
    rows = analyst.rows(query)

    assert columns(analyst, "reasoned")[-2:] == [("reasons", "jsonb"), ("model_version", "integer")]
    assert len(rows) == 15
    for id, reasons, values in rows:
        explained = dict(analyst.rows(EXPLAINED, price, id))
        assert len(reasons) == 2
        assert reasons[0]["feature"] == next(iter(explained))
        for reason in reasons:
            assert reason["value"] == values[reason["feature"]]
            assert reason["contribution"] == pytest.approx(explained[reason["feature"]], abs=0.1)


def test_all_reasons_add_up_to_the_difference_from_the_average_and_can_be_updated_in_place(analyst, dear):
    analyst.run(
        "CREATE TEMP TABLE listed AS SELECT *, NULL::boolean AS prediction, NULL::float8 AS probability FROM houses"
    )
    with refused("42703", "ADD reasons jsonb"):
        predict_table(analyst, dear, "listed", "listed", ["id"], reasons=9, if_exists="update")
    analyst.run("ALTER TABLE listed ADD reasons jsonb")

    predict_table(analyst, dear, "listed", "listed", ["id"], reasons=9, if_exists="update")

    rows = analyst.rows("SELECT probability, reasons FROM listed")
    average = sum(probability for probability, _ in rows) / len(rows)
    assert {len(reasons) for _, reasons in rows} == {4}
    assert [p - sum(r["contribution"] for r in reasons) for p, reasons in rows] == pytest.approx([average] * 1500)


@pytest.mark.parametrize("count", [-1, 1.5, "3", 101])
def test_a_count_of_reasons_is_a_small_whole_number(analyst, dear, count):
    with refused("22023", "from 0 to 100"):
        predict_table(analyst, dear, "houses", "pg_temp.never", reasons=count)
