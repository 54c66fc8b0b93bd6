import itertools
import subprocess

import pytest

from support.madlib import call, load
from support.sql import dense, sequential

_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_schema(admin, analyst):
    """`flowers` has three classes that are easy to tell apart, and architecture 1 has weights of its own."""
    admin.run("CREATE SCHEMA common AUTHORIZATION analyst")
    analyst.run(
        """SET search_path = common; SELECT setseed(0.3);
           CREATE TABLE flowers AS SELECT id, ARRAY[id % 3 + random() / 2, random()]::real[] AS x, chr(97 + id % 3) AS y
           FROM generate_series(1, 90) id"""
    )
    call(analyst, "training_preprocessor_dl", "flowers", "flowers_packed", "y", "x", 30)
    load(analyst, sequential([2], dense(3, "softmax")), [[[-1, 0, 1], [0.1, 0.2, 0.3]], [0.5, 0, -0.5]], "starts")
    analyst.run("RESET search_path")


@pytest.fixture(scope="session")
def fixture_schema(server, admin, madlib_fixtures):
    admin.run("CREATE SCHEMA madlib21 AUTHORIZATION analyst")
    prelude = ["-c", "SET ROLE analyst; SET search_path = madlib21"]
    command = [server.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", server.dsn, *prelude, "-f", madlib_fixtures]
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def user(admin, analyst, shared_schema):
    """The analyst, creating tables in an empty schema and seeing `common` and MADlib's tables behind it."""
    schema = f"script_{next(_numbers)}"
    admin.run(f"CREATE SCHEMA {schema} AUTHORIZATION analyst")
    for client in (admin, analyst):
        client.run(f"SET search_path = {schema}, common, madlib21")
    analyst.notices.clear()
    yield analyst
    for client in (admin, analyst):
        client.run("RESET search_path")
    admin.run(f"DROP SCHEMA {schema} CASCADE")
