import json

import pytest

from support.shop import SHOP
from support.sql import fit


@pytest.fixture(scope="session")
def shop(admin, analyst):
    """The analyst's connection, once the shop's tables exist."""
    admin.run("CREATE SCHEMA shop AUTHORIZATION analyst")
    analyst.run(f"SET LOCAL search_path = shop; {SHOP}")
    return analyst


@pytest.fixture(scope="module", autouse=True)
def _shop_on_the_path(analyst):
    analyst.run("SET search_path = shop, analyst, public")
    yield
    analyst.run("RESET search_path")


@pytest.fixture(scope="session")
def late(shop):
    """Returns the row of the fit, with its notices."""
    shop.notices.clear()
    row = fit(shop, "late", "shop.orders", "was_late", options={"related": True, "as_of": "ordered_at", "epochs": 12})
    return row | {"notices": "\n".join(shop.notices)}


@pytest.fixture(scope="session")
def lapse(shop):
    shop.notices.clear()
    query = "SELECT * FROM madlib.fit_future('lapse', 'shop.buyers', 'shop.orders', 'count(*) = 0', '30 days', %s)"
    return shop.one(query, json.dumps({"epochs": 12})) | {"notices": "\n".join(shop.notices)}


@pytest.fixture
def undone(shop):
    """Rolls back what the test changes."""
    shop.run("BEGIN")
    yield
    shop.run("ROLLBACK")
