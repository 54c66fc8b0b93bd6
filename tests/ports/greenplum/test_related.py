import pytest

from support.shop import SHOP
from support.sql import evaluate, fit, predict_table, refused

pytestmark = pytest.mark.greenplum


def test_related_tables_train_and_score(analyst):
    analyst.run(SHOP)

    row = analyst.one("""SELECT * FROM madlib.fit_future('lapse', 'buyers', 'orders', 'count(*) = 0', '30 days',
        '{"epochs": 10}')""")
    late = fit(analyst, "late", "orders", "was_late", options={"related": True, "as_of": "ordered_at", "epochs": 10})
    predict_table(analyst, "lapse", "(SELECT * FROM buyers LIMIT 500)", "lapses", ["id"], as_of="2024-10-01")

    one = "SELECT madlib.predict_proba('lapse', %s::text, true)"
    buyer = analyst.value(
        "SELECT to_json(b)::text FROM (SELECT *, '2024-10-01'::date AS as_of FROM buyers) b WHERE id = 42"
    )
    assert (
        min(row["metrics"]["roc_auc"], late["metrics"]["roc_auc"], evaluate(analyst, "lapse", "buyers")["roc_auc"])
        > 0.75
    )
    assert analyst.value(one, buyer) == pytest.approx(
        analyst.value("SELECT probability FROM lapses WHERE id = 42"), abs=1e-5
    )
    candidates = "(SELECT *, '2024-10-01'::date AS as_of FROM buyers WHERE id < 50)"
    ranked = dict(analyst.rows("SELECT key, probability FROM madlib.predict_rows('lapse', %s)", candidates))
    assert ranked["42"] == pytest.approx(analyst.value(one, buyer), abs=1e-5)
    with refused("0A000", "predict_table"):
        analyst.run("SELECT madlib.predict('lapse', b) FROM buyers b")
