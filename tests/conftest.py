import gc
import os
from pathlib import Path

# Before NumPy is imported. The idle threads of the tests' own processes would spin, and starve the servers' workers.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")

import pytest

from support.no_extension import EXTENSION_ONLY
from support.servers import embedded_server, no_extension_server, system_server
from support.sql import fit

SERVERS = {"embedded": embedded_server, "system": system_server, "no_extension": no_extension_server}
MAY_SKIP_IN_CI = ("gpu", "greenplum")
TESTS = Path(__file__).parent
# The paths that each of the three processes runs; "." stands for all the rest. The groups take about equally long,
# and being fixed they give every run the same neighbours.
GROUPS = {
    "first": ("api/models", "api/scoring", "api/training", "client/test_python_examples.py"),
    "second": (".",),
    "third": ("install", "modules", "ports"),
}
# Held to one core, a group's workers get one thread. Several threads on a busy machine spend half of their time
# spinning. The third group tests threads and segments, and takes whichever core is free.
CORES = {"first": 0, "second": -1}
CUSTOMERS = """
    SELECT setseed(0.25);
    CREATE TABLE customers AS
    SELECT id, age, plan, spend, churned, 20 + 0.5 * age + CASE plan WHEN 'gold' THEN 30 ELSE 0 END + random() AS value
    FROM (SELECT *, (age < 35) <> (plan = 'gold') AS churned
          FROM (SELECT id, 18 + floor(random() * 50)::int AS age, (random() * 100)::numeric(6, 2) AS spend,
                       (ARRAY['free', 'gold', 'silver'])[1 + floor(random() * 3)] AS plan
                FROM generate_series(1, 1000) id) drawn) labelled;
    ALTER TABLE customers ADD PRIMARY KEY (id);
"""


@pytest.fixture(scope="session")
def locale_folder(tmp_path_factory):
    """The servers also find the locales that a test compiles into this folder."""
    folder = tmp_path_factory.mktemp("locales")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCPATH", f"{folder}:/usr/lib/locale")
        yield folder


@pytest.fixture(scope="session")
def server(tmp_path_factory, locale_folder):
    kind = os.environ.get("PGFIT_TEST_SERVER") or "embedded"
    if kind not in SERVERS:
        pytest.exit(f"PGFIT_TEST_SERVER must be one of {', '.join(SERVERS)}, not {kind!r}", returncode=4)
    with SERVERS[kind](tmp_path_factory.mktemp("server")) as server:
        server.add_roles()
        yield server


@pytest.fixture(scope="session")
def admin(server):
    with server.connect(server.superuser) as client:
        yield client


@pytest.fixture(scope="session")
def analyst(server):
    with server.connect("analyst") as client:
        yield client


@pytest.fixture(scope="session")
def stranger(server):
    with server.connect("stranger") as client:
        yield client


@pytest.fixture(autouse=True)
def _forget_notices(request):
    for name in {"admin", "analyst", "stranger"}.intersection(request.fixturenames):
        request.getfixturevalue(name).notices.clear()


@pytest.fixture(scope="session")
def customers(analyst):
    """1,000 rows in which `churned` and `value` follow from `age` and `plan`."""
    analyst.run(CUSTOMERS)
    return "customers"


@pytest.fixture(scope="session")
def churn(analyst, customers):
    fit(analyst, "churn", customers, "churned", exclude_columns=["value"])
    return "churn"


@pytest.fixture(scope="session")
def worth(analyst, customers):
    fit(analyst, "worth", customers, "value", exclude_columns=["churned"])
    return "worth"


@pytest.fixture(scope="session")
def quick(analyst, customers):
    """Fits a small model of `churned`, always of one shape, so that the worker reuses its compiled loop."""

    def run(model, source=customers, client=analyst, **options):
        named = {"features": ["age", "plan", "spend"], "architecture": "[8]"}
        return fit(client, model, source, "churned", options={"epochs": 2} | options, **named)

    return run


@pytest.fixture(scope="session")
def madlib_fixtures():
    path = Path(__file__).resolve().parents[2] / "shared" / "fixtures" / "madlib21" / "madlib21.sql"
    if not path.exists():
        pytest.skip(f"the tables that MADlib wrote are not at {path}")
    return path


def _group(item):
    named = {TESTS / path: group for group, paths in GROUPS.items() for path in paths}
    return next(named[path] for path in (item.path, *item.path.parents) if path in named)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Holds a process that has a group to itself to that group's core, before it starts a server."""
    if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)) >= len(GROUPS) and (group := _group(item)) in CORES:
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[CORES[group]]])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports TensorFlow. Its objects live on, so looking for garbage among them only costs time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
        if os.environ.get("PGFIT_TEST_SERVER") == "no_extension" and item.originalname in EXTENSION_ONLY:
            item.add_marker(pytest.mark.skip("needs the extension"))
        if (mark := item.get_closest_marker("slow_after")) and max(item.callspec.indices.values()) >= mark.args[0]:
            item.add_marker(pytest.mark.slow)


def _refuse_skip(report):
    """CI installs all that the tests need, so a skip there is a test that silently stopped running."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if any(map(item.get_closest_marker, MAY_SKIP_IN_CI)) else _refuse_skip(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
