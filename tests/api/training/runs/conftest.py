import pytest

from support.runs import POINTS


@pytest.fixture(scope="session", autouse=True)
def points(analyst):
    analyst.run(POINTS)
