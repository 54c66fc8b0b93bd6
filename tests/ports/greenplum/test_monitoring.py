import pytest

pytestmark = pytest.mark.greenplum


def test_the_segments_give_reasons_and_the_samples_that_show_drift(analyst, churn):
    months = "(SELECT id, 12 * age AS age, plan, spend FROM customers)"
    score = """SELECT madlib.predict_table(%s, %s, %s, '{id}', '{"reasons": 2}')"""
    analyst.notices.clear()

    analyst.run(score, churn, "customers", "reasoned")
    quiet = list(analyst.notices)
    analyst.run(score, churn, months, "reasoned_in_months")

    query = "SELECT reasons, row_to_json(c) FROM reasoned JOIN customers c USING (id) WHERE id <= 20"
    for reasons, row in analyst.rows(query):
        assert {own["feature"]: own["value"] for own in reasons} == {"age": row["age"], "plan": row["plan"]}
    assert not any("drifted" in notice for notice in quiet)
    assert 'in "age"' in analyst.notices[-1]
    assert analyst.rows("SELECT feature, drifted FROM madlib.drift(%s, %s)", churn, months)[0] == ("age", True)


def test_a_new_threshold_outlives_the_version_whose_weights_it_shares(analyst, churn):
    analyst.run("SELECT madlib.import_model('lenient', %s)", analyst.value("SELECT madlib.export_model(%s)", churn))
    flagged = "SELECT count(*) FROM customers c WHERE madlib.predict('lenient', c)::bool"
    expected = analyst.value("SELECT flagged FROM madlib.thresholds('lenient', 'customers') WHERE threshold = 0.01")

    analyst.run("SELECT madlib.set_threshold('lenient', 0.01)")
    shared = analyst.value(flagged)
    analyst.run("SELECT madlib.set_threshold('lenient', 0.01), madlib.drop_version('lenient', 1)")

    assert analyst.value(flagged) == shared == expected
    assert analyst.value("SELECT max(precision) FROM madlib.thresholds('lenient', 'customers')") == 1


def test_odd_rows_are_scored_on_the_segments(analyst, churn):
    analyst.run("SELECT madlib.fit('odd', 'customers', NULL, ARRAY['age', 'plan', 'spend'], task := 'anomaly')")
    source = "(SELECT id, CASE id WHEN 7 THEN 200 ELSE age END AS age, plan, spend FROM customers)"

    analyst.run("SELECT madlib.predict_table('odd', %s, 'oddities', '{id}')", source)

    assert analyst.value("SELECT id FROM oddities ORDER BY prediction DESC LIMIT 1") == 7
