import pytest

pytestmark = pytest.mark.greenplum


def test_explanations_name_the_features_that_decide(analyst, churn):
    ranked = analyst.rows("SELECT feature FROM madlib.explain(%s, 'customers') ORDER BY importance DESC", churn)
    row = '{"age": 20, "plan": "free", "spend": 50}'
    parts = dict(analyst.rows("SELECT * FROM madlib.explain_row(%s, %s)", churn, row))

    assert ranked[-1] == ("spend",)
    assert abs(parts["age"]) > abs(parts["spend"])


def test_the_confusion_matrix_and_the_report_cover_all_segments(analyst, churn):
    counts = analyst.rows("SELECT * FROM madlib.confusion_matrix(%s, 'customers')", churn)
    right = analyst.value("SELECT sum((madlib.predict(%s, c)::bool = churned)::int) FROM customers c", churn)

    assert sum(count for _, _, count in counts) == 1000
    assert sum(count for actual, predicted, count in counts if actual == predicted) == right
    assert "image/svg+xml" in analyst.value("SELECT madlib.report(%s, 'customers')", churn)


def test_a_row_is_embedded_on_its_segment_as_on_the_coordinator(analyst, churn):
    query = "SELECT row_to_json(c)::text, madlib.embed(%s, c) FROM customers c WHERE id < 5"

    for row, embedding in analyst.rows(query, churn):
        assert embedding == pytest.approx(analyst.value("SELECT madlib.embed(%s, %s)", churn, row))
        assert any(embedding)


def test_a_bundle_comes_back_as_the_same_model(analyst, churn):
    bundle = analyst.value("SELECT madlib.export_model(%s)", churn)

    analyst.run("SELECT madlib.import_model('copy', %s)", bundle)

    same = "SELECT bool_and(madlib.predict_proba('copy', c, true) = madlib.predict_proba(%s, c, true)) FROM customers c"
    assert analyst.value(same, churn)


def test_a_distribution_key_is_as_important_as_under_any_other_distribution(analyst, churn):
    analyst.run(
        "CREATE TABLE by_plan AS SELECT *, 1 + (plan = 'gold')::int AS tier FROM customers DISTRIBUTED BY (tier)"
    )
    assert analyst.value("SELECT count(DISTINCT gp_segment_id) FROM by_plan") == 2
    query = "SELECT importance FROM madlib.explain(%s, %s) WHERE feature = 'plan'"

    assert analyst.value(query, churn, "by_plan") == pytest.approx(analyst.value(query, churn, "customers"), 0.2)
