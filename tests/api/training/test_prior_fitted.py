"""Models that are made of the shipped networks."""

import numpy as np
import pytest

from support.runs import latest
from support.sql import evaluate, fit, refused, workers

PLOTS = """
    SELECT setseed(0.3);
    CREATE TABLE all_plots AS
    SELECT *, rain + (soil = 'loam')::int / 2.0 + random() / 5 > 0.8 AS thrives, floor(rain * 7)::int AS band,
        1000 + 100 * rain - 30 * (soil = 'clay')::int + 20 * random() AS crop
    FROM (SELECT id, random() AS rain, CASE WHEN random() < 0.9 THEN random() END AS slope,
                 (ARRAY['clay', 'loam', 'sand'])[1 + floor(random() * 3)] AS soil
          FROM generate_series(1, 3000) id) drawn;
    CREATE VIEW plots AS SELECT * FROM all_plots WHERE id <= 200;
    CREATE VIEW new_plots AS SELECT * FROM all_plots WHERE id > 2700
"""


def prior_fit(client, model, target, source="plots", **named):
    named = {"features": ["rain", "slope", "soil"], "architecture": "prior_fitted"} | named
    return fit(client, model, source, target, **named)


def chances(client, model, source="new_plots"):
    return np.ravel(
        client.rows(f"SELECT madlib.predict_proba(%s, p, true) FROM {source} p ORDER BY id LIMIT 20", model)
    )


@pytest.fixture(scope="module", autouse=True)
def _models(analyst):
    analyst.run(PLOTS)
    prior_fit(analyst, "thrives", "thrives")
    prior_fit(analyst, "crop", "crop")


def test_a_fit_learns_from_all_its_rows_without_a_worker(server):
    with server.connect("analyst") as client:
        row = prior_fit(client, "at once", "thrives", architecture=" Prior-Fitted ")

        assert evaluate(client, "at once", "new_plots")["roc_auc"] > 0.97
        assert (row["training_rows"], row["metrics"]["accuracy"] > 0.8) == (200, True)
        assert "the model contains 200 rows of the source as its context" in client.notices
        assert latest(client, "at once")["scorer"] == "onnx"
        assert not workers(client)


def test_rows_that_the_user_holds_out_stay_out(analyst):
    assert prior_fit(analyst, "held", "crop", options={"validation_fraction": 0.5})["training_rows"] < 130
    assert prior_fit(analyst, "held", "crop", options={"deploy": "if_better"})["training_rows"] < 185
    assert any("deploying the new version" in notice for notice in analyst.notices)
    assert "training_rmse" in prior_fit(analyst, "held", "crop", options={"validation_fraction": 0})["metrics"]
    row = prior_fit(analyst, "held", "crop", validation="new_plots")
    assert row["metrics"]["rmse"] == pytest.approx(evaluate(analyst, "held", "new_plots")["rmse"])


def test_a_prediction_does_not_depend_on_the_other_rows_scored(analyst):
    analyst.run("SELECT madlib.predict_table('thrives', 'new_plots', 'plot_scores', ARRAY['id'])")

    together = np.ravel(analyst.rows("SELECT probability FROM plot_scores ORDER BY id LIMIT 20"))
    np.testing.assert_allclose(chances(analyst, "thrives"), together, atol=1e-5)


@pytest.mark.slow
def test_a_prediction_does_not_depend_on_the_order_of_the_context_or_its_columns(analyst):
    everything = {"validation_fraction": 0}
    prior_fit(analyst, "forward", "thrives", options=everything)
    backward = "(SELECT thrives, soil, slope, rain FROM plots ORDER BY id DESC)"
    prior_fit(analyst, "backward", "thrives", backward, features=["slope", "soil", "rain"], options=everything)

    np.testing.assert_allclose(chances(analyst, "forward"), chances(analyst, "backward"), atol=1e-4)


def test_quantiles_rise_and_cover_their_share_of_new_rows(analyst):
    quantiles = ", ".join(f"madlib.predict_quantile('crop', p, {q})" for q in (0.05, 0.5, 0.95))
    crop, mean, *rest = np.array(
        analyst.rows(f"SELECT crop, madlib.predict_value('crop', p), {quantiles} FROM new_plots p")
    ).T

    assert (np.diff(rest, axis=0) > 0).all()
    assert 0.85 < np.mean((rest[0] < crop) & (crop < rest[2])) <= 1
    assert np.mean(rest[2] - rest[0]) < 30
    assert np.abs(mean - rest[1]).mean() < 1
    assert np.sqrt(np.mean((mean - crop) ** 2)) < 7
    assert 1000 < analyst.value("""SELECT madlib.predict_quantile('crop', '{"rain": 0.5}', 0.5)""") < 1100


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("gap", ["NULL", "'NaN'", "'Infinity'", "'-Infinity'"])
def test_a_gap_is_a_signal(analyst, gap):
    x = f"CASE WHEN id % 3 = 0 THEN {gap}::float8 ELSE id % 5 END"
    source = f"(SELECT rain, id % 3 = 0 AS marked, {x} AS x FROM {{}})"
    prior_fit(analyst, "gaps", "marked", source.format("plots"), features=["rain", "x"])

    assert evaluate(analyst, "gaps", source.format("new_plots"))["roc_auc"] > 0.99


@pytest.mark.slow
def test_more_rows_columns_and_classes_than_the_network_takes_go_to_an_ensemble(analyst):
    noise = "ARRAY(SELECT sin(id * i * 12.9898) FROM generate_series(1, 40) i) AS noise"
    source = f"(SELECT rain, band, {noise} FROM all_plots WHERE id {{}})"
    row = prior_fit(analyst, "many bands", "band", source.format("<= 600"), features=["noise", "rain"])

    assert row["training_rows"] == 600
    assert evaluate(analyst, "many bands", source.format("> 2800"))["accuracy"] > 0.6


def test_a_large_table_with_few_labels_will_do(analyst):
    source = "(SELECT rain, slope, soil, CASE WHEN id <= 100 THEN thrives END AS thrives FROM all_plots)"

    assert prior_fit(analyst, "few labels", "thrives", source)["training_rows"] == 100


def test_it_is_explained_and_reported_on_like_any_model(analyst):
    importances = analyst.rows("SELECT * FROM madlib.explain('crop', 'new_plots')")
    shares = analyst.rows("""SELECT * FROM madlib.explain_row('thrives', '{"rain": 0.99, "soil": "sand"}')""")

    assert [row[0] for row in importances] == ["rain", "soil", "slope"]
    assert (shares[0][0], shares[0][1] > 0.2) == ("rain", True)
    assert "category of 3 values" in analyst.value("SELECT madlib.report('thrives')")


@pytest.mark.parametrize(
    ("named", "sqlstate", "fragment"),
    [
        ({"source": "all_plots"}, "54000", "up to 2048 labelled rows"),
        (
            {
                "target": "id",
                "task": "classification",
                "source": "(SELECT id % 40 AS id, rain, slope, soil FROM plots)",
            },
            "54000",
            "up to 32 classes",
        ),
        ({"source": "(SELECT * FROM plots WHERE false)"}, "22000", "no row with a value"),
        ({"options": {"epochs": 3}}, "22023", 'no use for "epochs"'),
        ({"compile_params": "loss=mse"}, "22023", 'no use for "compile_params"'),
        ({"options": {"columns": {"soil": "text"}}}, "0A000", 'column "soil" as text'),
        ({"options": {"tune_style": True}}, "22023", "needs a network with a style"),
        ({"options": {"pretrained": "crop"}}, "42809", "no pretrained network"),
        ({"options": {"pretrained": "crop"}, "architecture": "[8]"}, "22023", "is for prior-fitted models"),
        ({"options": {"warm_start": "thrives"}, "architecture": "[8]"}, "0A000", "no warm start"),
    ],
)
def test_what_a_prior_fitted_fit_cannot_do_is_refused(analyst, named, sqlstate, fragment):
    with refused(sqlstate, fragment):
        prior_fit(analyst, "refused", **{"target": "thrives"} | named)


@pytest.mark.parametrize(
    ("call", "sqlstate", "fragment"),
    [
        ("predict_quantile('crop', p, 1)", "22023", "between 0 and 1"),
        ("predict_quantile('crop', p, 'NaN')", "22023", "between 0 and 1"),
        ("predict_quantile('thrives', p, 0.5)", "42809", "is for classification"),
        ("embed('crop', p)", "0A000", "no embeddings"),
    ],
)
def test_what_a_prior_fitted_model_cannot_give_is_refused(analyst, call, sqlstate, fragment):
    with refused(sqlstate, fragment):
        analyst.run(f"SELECT madlib.{call} FROM plots p")


def test_a_trained_network_has_no_quantiles(analyst):
    fit(analyst, "trained crop", "plots", "crop", features=["rain"], architecture="[]", options={"epochs": 1})

    with refused("42809", "no distribution"):
        analyst.run("SELECT madlib.predict_quantile('trained crop', p, 0.5) FROM plots p")
