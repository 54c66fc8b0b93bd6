import pytest

from support.sql import refused

pytestmark = pytest.mark.greenplum


@pytest.mark.parametrize("call", ["submit('report', '{\"model\": \"m\"}')", "cancel_job(1)"])
def test_jobs_are_refused(analyst, call):
    with refused("0A000", "Greenplum has no jobs"):
        analyst.run(f"SELECT madlib.{call}")
