"""`fit` with related tables, and `fit_future`."""

import json

import pytest

from support.sql import evaluate, fit, refused

QUICK = {"epochs": 1}
ORDERS = {"table": "orders", "on": {"buyer_id": "id"}, "time": "ordered_at"}


def features(client, model):
    return client.value("SELECT features FROM madlib.model_versions WHERE model = %s AND deployed", model)


def fit_future(client, *arguments, model="future", **options):
    return client.one("SELECT * FROM madlib.fit_future(%s, %s, %s, %s, %s, %s)", model, *arguments, json.dumps(options))


def test_a_fit_learns_from_a_child_and_validates_on_the_latest_rows(shop, late):
    ranked = shop.rows("SELECT feature FROM madlib.explain('late', 'orders')")

    assert late["metrics"]["roc_auc"] > 0.95
    assert ranked[0] == ("sum of items.quantity",)
    assert 'using "items" on "order_id", with "goods", which has no time' in late["notices"]
    assert 'whose "ordered_at" is 2024-' in late["notices"]
    assert '"items" has no index on "order_id"' in late["notices"]


def test_a_fit_leaves_out_what_tells_of_later_times(shop, late):
    query = shop.value("SELECT madlib.feature_query('late')")

    assert not {"delivered_at", "buyer_id", "days since delivered_at"} & set(features(shop, "late"))
    assert "last_seen_at" not in query
    assert '"orders.was_late", "orders.stars": nothing says when it became known' in late["notices"]
    assert (
        '"stars": it seems to be overwritten later, since its values go with a later "delivered_at"' in late["notices"]
    )
    assert '"delivered_at": it is often later than the row\'s time' in late["notices"]


def test_fit_future_makes_its_examples_and_validates_on_the_latest_cutoff(shop, lapse):
    version = shop.one("SELECT * FROM madlib.model_versions WHERE model = 'lapse'")

    assert (lapse["task"], version["source"], version["target"]) == ("classification", "shop.buyers", "outcome")
    assert lapse["metrics"]["roc_auc"] > 0.8
    # The last whole day ends on 25 December.
    assert "at 8 cut-offs from 2024-04-29 to 2024-11-25" in lapse["notices"]
    assert version["validation_rows"] == 200
    assert any(name.endswith(", last 30 days") or name.endswith(", last 90 days") for name in version["features"])
    assert not any("last_seen_at" in name for name in version["features"])
    assert not shop.rows("SELECT 1 FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relname ~ '^pgfit_'")


def test_a_source_without_the_outcome_gets_it_from_the_events(shop, lapse):
    labelled = """(SELECT *, date '2024-11-25' AS as_of, NOT EXISTS (SELECT 1 FROM orders WHERE buyer_id = b.id
        AND ordered_at >= '2024-11-25' AND ordered_at < '2024-12-25') AS outcome FROM buyers b)"""

    assert evaluate(shop, "lapse", "buyers") == pytest.approx(evaluate(shop, "lapse", labelled))
    with refused("22000", 'no row with a value in "outcome"'):
        evaluate(shop, "lapse", "(SELECT *, date '2024-12-01' AS as_of FROM buyers)")


def test_a_number_is_a_regression_and_views_are_linked_by_a_list(shop, undone):
    shop.run("CREATE VIEW people AS SELECT id FROM buyers; CREATE VIEW sales AS SELECT * FROM orders WHERE amount > 20")
    links = [ORDERS | {"table": "sales"}, {"table": "items", "from": "sales", "on": {"order_id": "id"}}]

    row = fit_future(
        shop, "people", "sales", "sum(amount) FILTER (WHERE channel = 'web')", "2 months", related=links, **QUICK
    )

    assert row["task"] == "regression"
    assert not any("is NULL" in notice for notice in shop.notices)
    assert any('"items" on "order_id" through "sales", timed by "sales.ordered_at"' in own for own in shop.notices)
    assert evaluate(shop, "future", "people")["rmse"] > 0


@pytest.mark.parametrize(("known", "other"), [("was_late", "is_active"), ("is_active", "was_late")])
def test_a_target_or_an_overwritten_column_comes_back_only_once_it_is_known(shop, undone, known, other):
    shop.run("ALTER TABLE orders ADD is_active bool")
    shop.run("UPDATE orders SET was_late = draw(buyer_id, 77) < 0.5, is_active = draw(buyer_id, 77) < 0.5")
    link = {"table": "orders", "on": "buyer_id", "known_at": "delivered_at"}
    options = {"related": [link], "as_of": "ordered_at", **QUICK}
    source = "(SELECT id, buyer_id, ordered_at, amount, was_late FROM orders)"

    fit(shop, "habit", source, "was_late", exclude_columns=[f"orders.{other}"], options=options)

    names = [name for name in features(shop, "habit") if known in name]
    query = f"SELECT * FROM ({shop.value('SELECT madlib.feature_query(%s)', 'habit')}) f WHERE id = %s"
    order = shop.one("SELECT * FROM orders WHERE ordered_at > '2024-06-01' ORDER BY ordered_at LIMIT 1")
    before = shop.one(query, order["id"])
    shop.run(
        "UPDATE orders SET was_late = NOT was_late, is_active = NOT is_active "
        "WHERE NOT coalesce(delivered_at < %s, false)",
        order["ordered_at"],
    )
    assert names
    assert shop.one(query, order["id"]) == before | {"was_late": not before["was_late"]}


@pytest.mark.slow
def test_refits_compare_with_the_deployed_version_and_keep_its_features_when_warm(shop, late, undone):
    options = {"related": [{"table": "items"}], "as_of": "ordered_at", "deploy": "if_better", **QUICK}
    fit(shop, "late", "orders", "was_late", exclude_columns=["items.quantity"], options=options)
    fit(shop, "late", "orders", "was_late", options={"warm_start": True, **QUICK})

    first, second, third = shop.rows("SELECT features FROM madlib.model_versions WHERE model = 'late' ORDER BY version")
    assert any("not deploying the new version: on " in notice for notice in shop.notices)
    assert not any("quantity" in name for name in second[0])
    assert third == first


@pytest.mark.slow
def test_a_run_resumes_with_the_features_of_its_checkpoint(shop, late, undone):
    options = {"related": True, "as_of": "ordered_at", "checkpoint_steps": 10}
    fit(shop, "resumed late", "orders", "was_late", options=options | {"max_steps": 20})
    shop.notices.clear()

    fit(shop, "resumed late", "orders", "was_late", options=options | {"max_steps": 30, "resume": True})

    assert not any("chose" in notice for notice in shop.notices)
    assert "sum of items.quantity" in features(shop, "resumed late")


@pytest.mark.parametrize(
    ("source", "options", "sqlstate", "fragment"),
    [
        ("orders", {"related": True}, "22023", 'option "as_of", such as "ordered_at"'),
        ("orders", {"as_of": "ordered_at"}, "22023", "is for related tables"),
        ("orders", {"related": True, "as_of": "orderd_at"}, "22023", 'Perhaps you meant "ordered_at"'),
        ("orders", {"related": True, "as_of": "amount"}, "42804", "holds no times"),
        ("(SELECT 1 AS x, true AS was_late)", {"related": True}, "42P10", "no link leads"),
        ("orders", {"related": ["goods"]}, "42P10", 'no foreign key links "goods"'),
        ("orders", {"related": [{"table": "goods", "on": {"kind": "id"}}]}, "42804", "cannot be linked"),
        ("orders", {"related": [{"table": "(SELECT 1)"}]}, "42809", "cannot be a query"),
        ("orders", {"related": [{"table": "items", "tme": "x"}]}, "22023", 'Perhaps you meant "time"'),
        ("orders", {"related": []}, "22023", "true, or a list"),
        (
            "orders",
            {"related": [{"table": "items", "from": "goods"}, {"table": "goods", "from": "items"}]},
            "22023",
            "circular",
        ),
        ("orders", {"related": ["items", {"table": "orders", "from": "items"}]}, "22023", "circular"),
        ("orders", {"related": ["items", {"table": "buyers", "from": "goods"}]}, "22023", "in two joins"),
        ("orders", {"immutable": "channel"}, "22023", "is for related tables"),
        ("orders", {"related": True, "as_of": "ordered_at", "immutable": "items.qantity"}, "42703", '"quantity"'),
    ],
)
def test_bad_links_get_one_error(shop, source, options, sqlstate, fragment):
    with refused(sqlstate, fragment):
        fit(shop, "bad", source, "was_late", options=options)


@pytest.mark.parametrize(
    ("events", "outcome", "horizon", "sqlstate", "fragment"),
    [
        ("orders", "amount > 5", "30 days", "42803", "no aggregate"),
        ("orders", "count(*) + amount", "30 days", "42803", "no aggregate"),
        ("orders", "sum(amont)", "30 days", "42703", "amont"),
        ("orders", "max(ordered_at)", "30 days", "42804", "is of type timestamp"),
        ("orders", "count(*)", "6 months", "22000", "too little history"),
        ("orders", "count(*)", "-1 day", "22023", '"horizon"'),
        ("orders", "count(*)", None, "22004", '"horizon"'),
        ("goods", "count(*)", "30 days", "42P10", "no foreign key"),
    ],
)
def test_a_bad_future_gets_one_error(shop, events, outcome, horizon, sqlstate, fragment):
    with refused(sqlstate, fragment):
        fit_future(shop, "buyers", events, outcome, horizon)


def test_an_ambiguous_time_is_asked_for(shop, undone):
    shop.run("ALTER TABLE tickets ADD due date NOT NULL DEFAULT '2025-01-01'")

    with refused("42702", '{"table": "tickets", "on": {"buyer_id": "id"}, "time": "opened"}'):
        fit_future(shop, "buyers", "orders", "count(*)", "30 days")


@pytest.mark.slow
def test_years_are_times_and_circles_of_keys_end(shop, undone):
    shop.run("""CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff, grade int);
        CREATE TABLE pay (staff_id int REFERENCES staff, "yearID" int, amount money);
        INSERT INTO staff SELECT s, 1 + s % 10, s % 4 FROM generate_series(1, 100) s;
        INSERT INTO pay SELECT s, y, s + y % 3 FROM generate_series(1, 100) s, generate_series(2010, 2019) y""")

    fit_future(shop, "staff", "pay", "sum(amount)", "1 year", **QUICK)

    assert any("to 2019-01-01" in notice and 'timed by "yearID"' in notice for notice in shop.notices)
