"""What the default network for tables promises beyond any other network."""

import pytest

from support.runs import gap, latest, weights
from support.sql import evaluate, fit

# About 1% of `rare` is true. `wave` needs the embedding of `x`, and `shop` is wide enough for an embedding of its own.
SALES = """
    SELECT setseed(0.3);
    CREATE TABLE default_sales AS
    SELECT id, x, noise, 'shop ' || shop AS shop, chance, random() < chance AS rare,
           sin(12 * x) + shop % 2 + random() / 10 AS wave, floor(3 * x)::int AS third
    FROM (SELECT id, x, noise, shop, 0.04 * x ^ 3 AS chance
          FROM (SELECT id, random() AS x, random() AS noise, floor(random() * 40)::int AS shop
                FROM generate_series(1, 8000) id) drawn) rated;
    ALTER TABLE default_sales ADD PRIMARY KEY (id)
"""
FEATURES = ["x", "noise", "shop"]
FEW = "(SELECT * FROM default_sales WHERE id <= 600)"


@pytest.fixture(scope="module", autouse=True)
def sales(analyst):
    analyst.run(SALES)


def waves(client, model, **options):
    fit(client, model, FEW, "wave", features=FEATURES, options=options)
    return latest(client, model)


def test_it_learns_waves_and_wide_categories_and_scores_without_tensorflow(analyst):
    version = waves(analyst, "default_waves", epochs=40)

    assert evaluate(analyst, "default_waves", "(SELECT * FROM default_sales WHERE id > 600)")["r2"] > 0.97
    assert version["scorer"] == "onnx"
    assert analyst.value("SELECT cardinality(madlib.embed('default_waves', s)) FROM default_sales s LIMIT 1") == 8 * 96


@pytest.mark.slow
def test_all_rows_train_and_a_coin_toss_is_still_measured_as_one(analyst):
    source = "(SELECT id, x, noise, shop, wave, md5(id::text) < '8' AS heads FROM default_sales WHERE id <= 300)"
    forced = {"compile_params": "optimizer=Adam(0.02)", "fit_params": "callbacks=[EarlyStopping(patience=99)]"}

    result = fit(analyst, "default_coin", source, "heads", options={"epochs": 40}, **forced)

    assert (result["training_rows"], latest(analyst, "default_coin")["validation_rows"]) == (300, 300)
    assert evaluate(analyst, "default_coin", source)["roc_auc"] > 0.65
    assert result["metrics"]["roc_auc"] < 0.6


@pytest.mark.slow
def test_versions_are_compared_by_members_that_have_not_trained_on_the_rows(analyst):
    first = waves(analyst, "default_rivals", epochs=2)
    second = waves(analyst, "default_rivals", epochs=20, deploy="if_better")
    losses = f"is {second['metrics']['loss']:.6g}, and the deployed one's {first['metrics']['loss']:.6g}"

    assert f"deploying the new version: on 600 rows that neither was trained on, its loss {losses}" in analyst.notices


@pytest.mark.slow
def test_a_stated_fraction_stays_out_of_training(analyst):
    version = waves(analyst, "default_stated", epochs=2, validation_fraction=0.5)

    assert version["training_rows"] + version["validation_rows"] == 600
    assert 250 < version["training_rows"] < 350


def test_weights_that_are_counts_stand_for_their_observations(analyst):
    analyst.run(
        """CREATE TABLE default_counted AS
           SELECT channel, region, y, p, (5000 * CASE WHEN y = 3 THEN p ELSE 1 - p END)::int AS n
           FROM unnest('{a,b,c,d,e}'::text[]) channel, unnest('{n,o,p,q}'::text[]) region, unnest('{1,3}'::int[]) y,
               LATERAL (SELECT 0.1 + 0.15 * (ascii(channel) - 97) + 0.02 * (ascii(region) - 110) AS p) chance"""
    )
    fit(analyst, "default_counted", "default_counted", "y", exclude_columns=["p"], options={"weight_column": "n"})

    # The classes are numbers, so they have an expected value.
    furthest = "SELECT max(abs(madlib.predict_value('default_counted', c) - (1 + 2 * p))) FROM default_counted c"
    assert analyst.value(furthest) < 0.05
    assert not [notice for notice in analyst.notices if "no better" in notice]


@pytest.mark.slow
def test_a_resumed_run_ends_with_the_average_of_an_uninterrupted_one(analyst, admin):
    waves(analyst, "default_whole", epochs=5)
    for steps in (20, 32):
        waves(analyst, "default_parts", epochs=5, max_steps=steps, resume=True)
    waves(analyst, "default_parts", epochs=5, resume=True)
    step = analyst.value("SELECT max(step) FROM madlib.checkpoints WHERE model = 'default_parts'")
    resumed = weights(admin, "default_parts")
    analyst.run("SELECT madlib.promote_checkpoint('default_parts', %s)", step)

    assert gap(weights(admin, "default_whole"), resumed) == 0 == gap(resumed, weights(admin, "default_parts"))


@pytest.mark.slow
def test_a_warm_start_in_mixed_precision_leaves_frozen_layers_alone(analyst, admin):
    before = waves(analyst, "default_frozen", epochs=1)["metrics"]["rmse"]
    start = weights(admin, "default_frozen")
    options = {"freeze": ["embedding", "members"], "precision": "mixed_bfloat16"}

    after = waves(analyst, "default_frozen", epochs=1, warm_start=True, **options)["metrics"]["rmse"]

    same = [bool((new == old).all()) for new, old in zip(weights(admin, "default_frozen"), start, strict=True)]
    assert sum(same) == 3
    assert after < before


@pytest.mark.slow
def test_probabilities_are_calibrated_with_one_positive_in_a_hundred(analyst):
    fit(analyst, "default_rare", "default_sales", "rare", features=FEATURES, options={"patience": 3})

    low, high = analyst.rows(
        """SELECT avg(madlib.predict_proba('default_rare', s, true)), avg(chance)
           FROM default_sales s WHERE id <= 1000 GROUP BY x > 0.6 ORDER BY 2"""
    )
    assert low[0] == pytest.approx(low[1], abs=0.003)
    assert high[0] == pytest.approx(high[1], rel=0.3)


@pytest.mark.slow
def test_the_members_train_on_a_loss_of_the_users_choice(analyst):
    named = {"features": FEATURES, "compile_params": "loss=categorical_hinge, optimizer=Adam(0.01), metrics=[acc]"}

    metrics = fit(analyst, "default_hinge", FEW, "third", options={"epochs": 8}, **named)["metrics"]

    assert metrics["acc"] == pytest.approx(metrics["accuracy"])
    assert metrics["accuracy"] > 0.9
