import json

import pytest

from support.shop import SHOP
from support.sql import fit


@pytest.fixture(scope="package")
def shop(admin, analyst):
    """The analyst's connection, with the shop's schema first on its path."""
    admin.run("CREATE SCHEMA shop AUTHORIZATION analyst")
    analyst.run("SET search_path = shop, analyst, public")
    analyst.run(SHOP)
    yield analyst
    analyst.run("RESET search_path")


@pytest.fixture(scope="package")
def late(shop):
    """Returns the row of the fit, with its notices."""
    shop.notices.clear()
    row = fit(shop, "late", "orders", "was_late", options={"related": True, "as_of": "ordered_at", "epochs": 12})
    return row | {"notices": "\n".join(shop.notices)}


@pytest.fixture(scope="package")
def lapse(shop):
    shop.notices.clear()
    query = "SELECT * FROM madlib.fit_future('lapse', 'buyers', 'orders', 'count(*) = 0', '30 days', %s)"
    return shop.one(query, json.dumps({"epochs": 12})) | {"notices": "\n".join(shop.notices)}


@pytest.fixture
def undone(shop):
    """Rolls back what the test changes."""
    shop.run("BEGIN")
    yield
    shop.run("ROLLBACK")
