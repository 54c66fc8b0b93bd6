from pathlib import Path

import pytest

from support.runs import latest
from support.servers import system_server
from support.sql import fit, refused, wait_until

RECIPE = Path(__file__).parents[4] / "examples" / "nightly.sql"


def night(client, model, source="points", features=("a", "b"), **options):
    fit(
        client,
        model,
        source,
        "y",
        features=list(features),
        architecture="[16]",
        options={"deploy": "if_better"} | options,
    )
    return client.value("SELECT deployed_version FROM madlib.models WHERE model = %s", model)


def test_only_a_better_version_is_deployed_and_old_ones_are_pruned(analyst):
    deployed = [night(analyst, "nightly", epochs=epochs, keep_versions=2) for epochs in (2, 8, 1, 4)]
    deployed.append(night(analyst, "nightly", features=["b"], epochs=9, monitor="accuracy", keep_versions=2))

    assert deployed == [1, 2, 2, 2, 2]
    assert analyst.rows("SELECT version FROM madlib.model_versions WHERE model = 'nightly' ORDER BY 1") == [
        (2,),
        (4,),
        (5,),
    ]
    assert "its accuracy is" in analyst.notices[-1]


def test_the_comparison_uses_only_rows_that_neither_version_trained_on(analyst):
    analyst.run("CREATE TABLE growing (LIKE points INCLUDING ALL); INSERT INTO growing SELECT * FROM points")
    night(analyst, "fair", "growing", epochs=1, validation_fraction=0.1)
    held_out = latest(analyst, "fair")["validation_rows"]
    analyst.run("UPDATE growing SET b = b / 2 WHERE id % 2 = 0")

    night(analyst, "fair", "growing", epochs=2, validation_fraction=0.5)

    assert latest(analyst, "fair")["validation_rows"] > 4 * held_out
    assert f"on {held_out} rows that neither was trained on" in analyst.notices[-1]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("first", "second"), [({"validation_fraction": 0}, "points"), ({}, "(TABLE points)")])
def test_without_such_rows_it_asks_for_a_validation_source(analyst, first, second):
    night(analyst, f"unfair {second}", epochs=1, **first)

    with refused("55000", '"validation"'):
        night(analyst, f"unfair {second}", second, epochs=1)
    options, named = {"deploy": "if_better", "epochs": 5}, {"features": ["a", "b"], "architecture": "[16]"}
    fit(analyst, f"unfair {second}", second, "y", validation="points", options=options, **named)

    assert latest(analyst, f"unfair {second}")["deployed"]


@pytest.mark.slow
def test_the_recipe_runs_under_pg_cron(tmp_path_factory):
    with system_server(tmp_path_factory.mktemp("cron")) as server:
        with server.connect(server.superuser) as admin:
            if not admin.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_cron'"):
                pytest.skip("the system's PostgreSQL has no pg_cron")
            admin.run("ALTER SYSTEM SET shared_preload_libraries = 'pg_cron'")
            socket = admin.value("SHOW unix_socket_directories")

        def restart():
            server.cluster.stop()
            server.cluster.start(settings={"cron.host": socket.strip('"')}, environment={})

        restart()
        server.add_roles()
        with server.connect(server.superuser) as admin, server.connect() as analyst:
            admin.run("CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO analyst")
            analyst.run(
                "CREATE TABLE customers AS SELECT id, sin(id) AS x, sin(id) > 0 AS churned "
                "FROM generate_series(1, 300) id; "
                "ALTER TABLE customers ADD PRIMARY KEY (id)"
            )
            fit(analyst, "churn", "customers", "churned", architecture="[]", options={"epochs": 1})
            # The next full minute would be long to wait for, and so would the default model.
            recipe = RECIPE.read_text().replace("30 2 * * *", "@reboot")
            analyst.run(recipe.replace("=> inputs,", "=> inputs, architecture => '[]', fit_params => 'epochs=3',"))

        restart()

        with server.connect() as analyst:
            ended = "SELECT status, return_message FROM cron.job_run_details WHERE end_time IS NOT NULL ORDER BY runid"
            assert wait_until(lambda: analyst.rows(ended), 180)[0] == ("succeeded", "CALL")
            deployed = analyst.one("SELECT * FROM madlib.model_versions WHERE deployed")
            assert deployed["options"]["deploy"] == "if_better"
            assert analyst.value("SELECT count(*) FROM churn_scores") == 300
            assert analyst.rows("SELECT feature, drifted FROM churn_drift") == [("x", False), (None, False)]
