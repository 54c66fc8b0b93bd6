"""Segments on the local engine, and the options, parameters and settings that choose them."""

import pytest

from support.segments import largest_difference, make_points, settings, small_fit, traffic, weights
from support.sql import refused, workers


@pytest.fixture(scope="module", autouse=True)
def _two_threads(owner):
    with settings(owner, threads=2):
        yield


@pytest.fixture(autouse=True)
def _no_parameters(user):
    yield
    user.run("RESET ALL")


def test_rows_in_label_order_are_learnt_by_segments_that_take_turns(user, stand_ins):
    fitted = small_fit(user, "ordered", segments=4, epochs=20)

    assert fitted["metrics"]["accuracy"] > 0.9
    assert any("in 4 segments" in notice for notice in user.notices)
    assert [notes["threads"] for notes in stand_ins.notes(workers(user))] == [1, 1]


def test_more_segments_than_rows_leave_some_empty(user):
    source = "((SELECT * FROM points WHERE above LIMIT 6) UNION ALL (SELECT * FROM points WHERE NOT above LIMIT 6))"

    assert small_fit(user, "sparse", source, segments=16, validation_fraction=0)["training_rows"] == 12


def test_a_round_moves_no_more_bytes_for_more_rows(user):
    few, _ = traffic(user, "few_here", "points", segments=2)
    many, _ = traffic(user, "many_here", make_points(user, "more_points", 10_000), segments=2)

    assert many == pytest.approx(few, rel=0.01)


def test_the_sessions_parameter_stands_in_for_the_option(user):
    small_fit(user, "by_option", segments=3)
    user.run("SET pgfit.segments = 3; SET pgfit.engine = ray")

    small_fit(user, "by_parameter", engine="local")
    small_fit(user, "overruled", engine="local", segments=2)

    assert largest_difference(weights(user, "by_parameter"), weights(user, "by_option")) == 0
    assert largest_difference(weights(user, "overruled"), weights(user, "by_option")) > 0
    assert user.value("SELECT madlib.predict('by_parameter', p) FROM points p LIMIT 1") in ("true", "false")


def test_only_a_superusers_setting_bounds_the_segments(user, owner):
    user.run("SET pgfit.max_segments = 100; SET pgfit.segments = 3")

    with settings(owner, max_segments=2):
        with refused("54000", "max_segments"):
            small_fit(user, "never")
        with refused("54000", "max_segments"):
            small_fit(user, "never", segments=100)


@pytest.mark.parametrize(
    ("options", "sqlstate", "fragment"),
    [
        ({"segments": 0}, "22023", "segments"),
        ({"segments": "two"}, "22023", "segments"),
        ({"engine": "rey"}, "22023", 'meant "ray"'),
        ({"engine": "greenplum"}, "0A000", "Greenplum cluster"),
        ({"device": "/gpu:0"}, "22023", "pluggable"),
        ({"device": 0}, "22023", "device"),
    ],
)
def test_a_bad_option_is_one_error(user, options, sqlstate, fragment):
    with refused(sqlstate, fragment):
        small_fit(user, "never", **options)


@pytest.mark.parametrize(("name", "value"), [("segments", "many"), ("segments", "-1"), ("engine", "2")])
def test_a_bad_parameter_is_named(user, name, value):
    user.run(f"SET pgfit.{name} = %s", value)

    with refused("22023", f"pgfit.{name}"):
        small_fit(user, "never")


@pytest.mark.parametrize("address", ["auto", "local", "http://head:8265", "head"])
def test_a_ray_address_needs_a_host_and_a_port(owner, address):
    with refused("22023", "ray_address"):
        owner.run("INSERT INTO madlib.settings VALUES ('ray_address', %s)", address)
