"""The promise about time: nothing at or after a row's time changes any of its features.

A model keeps only a few features, so these tests give the generator every candidate of the shop's tables.
"""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pgfit.modules.related import DAY, Related, candidates
from pgfit.ports.postgres.bridge import Database
from pgfit.ports.postgres.bridge.spi import Spi
from pgfit.ports.postgres.related import sources
from pgfit.ports.postgres.related.clock import Clock
from pgfit.ports.postgres.related.discovery.links import Schema
from pgfit.ports.postgres.related.discovery.profiles import Profiler
from pgfit.ports.postgres.related.discovery.routes import Router
from pgfit.ports.postgres.related.lookup import RowLookup
from pgfit.ports.postgres.tables import relations

# Each changes, adds or deletes only what comes at or after the time `t`. A date stands for its whole day.
LATER = "(SELECT id FROM orders WHERE ordered_at >= %(t)s AND id > 0 AND id <> %(own)s)"
CHANGES = [
    f"DELETE FROM items WHERE order_id IN {LATER} AND draw(order_id, %(seed)s) < 0.5",
    f"UPDATE items SET quantity = 99, good_id = 1 WHERE order_id IN {LATER}",
    f"INSERT INTO items SELECT id, 2, 7 FROM orders WHERE id IN {LATER}",
    f"UPDATE orders SET amount = -amount, channel = 'web', buyer_id = 1 + (id + %(seed)s) %% 200 WHERE id IN {LATER}",
    f"UPDATE orders SET ordered_at = %(t)s WHERE id IN {LATER} AND draw(id, %(seed)s) < 0.3",
    f"WITH gone AS (DELETE FROM orders WHERE id IN {LATER} AND id %% 3 = %(seed)s RETURNING id) "
    "DELETE FROM items USING gone WHERE order_id = id",
    "INSERT INTO orders SELECT -id, id, %(t)s, %(t)s, 5, 'phone', true FROM buyers",
    "UPDATE orders SET delivered_at = CASE WHEN id %% 2 = 0 THEN %(t)s END WHERE delivered_at >= %(t)s",
    "UPDATE orders SET stars = %(seed)s WHERE delivered_at >= %(t)s OR delivered_at IS NULL",
    "UPDATE orders SET delivered_at = %(t)s + interval '1 day' WHERE delivered_at IS NULL",
    "INSERT INTO tickets SELECT id, (%(t)s AT TIME ZONE %(zone)s)::date, true FROM buyers",
    "DELETE FROM tickets WHERE opened >= (%(t)s AT TIME ZONE %(zone)s)::date",
    "INSERT INTO buyers SELECT -id, country, region, (%(t)s AT TIME ZONE %(zone)s)::date FROM buyers",
    "UPDATE buyers SET last_seen_at = %(t)s + interval '1 hour'",
]


class DirectLink:
    """Stands in for the relay, over a client's connection."""

    def __init__(self, spi):
        self._spi = spi

    def request(self, kind, *details):
        with self._spi.transaction():
            if kind == "describe":
                return self._spi.describe(*details)
            if kind == "prepared":
                details = "user", details[0], ["text"] * len(details[1]), details[1]
            return self._spi.rows(*details[1:], catalog=details[0] != "user")

    def say(self, level, message):
        pass


@pytest.fixture(scope="module")
def db(shop):
    return Database(DirectLink(Spi(shop.connection)), "madlib")


@pytest.fixture
def with_fees(shop, undone):
    """A second amount makes ratios. Buyers 3 and 4 have nothing to divide by."""
    shop.run("ALTER TABLE orders ADD fee int; UPDATE orders SET fee = nullif(mod(id, 4), 3)")
    shop.run("UPDATE orders SET amount = nullif(0, buyer_id - 4) WHERE buyer_id IN (3, 4)")


def every_feature(db, table, time, zone):
    source, schema, clock = relations.resolve(db, table), Schema(db), Clock(zone)
    routes = Router(db, schema, source, "was_late", time, clock, True).routes(schema.followed(source))
    known = {"first": 1.7e9, "last": 1.8e9, "source_rows": 1000, "horizon": 0, "left_out": {}}
    known |= {"withheld": lambda *_: None, "overwritten": lambda *_: {}}
    profiler = Profiler(db=db, schema=schema, clock=clock, sample=source.sql, **known)
    paths = [path for route in routes for path in profiler.proposals(route)]
    # These take the way of a key with very many rows.
    paths += [
        replace(path, lookback=30 * DAY, features=path.features[:8]) for path in paths if path.times and not path.single
    ]
    ages = (candidates.age("delivered_at"),) if table == "orders" else (candidates.age("joined"),)
    return Related(paths=candidates.bounded(paths, ()), ages=ages, as_of="as_of", zone=zone)


@pytest.mark.parametrize(
    ("table", "time", "zone"), [("buyers", "joined", "America/Los_Angeles"), ("orders", "ordered_at", "UTC")]
)
def test_what_comes_later_changes_no_feature(shop, db, with_fees, table, time, zone):
    related, draws = every_feature(db, table, time, zone), random.Random(table)
    names = [feature.name for feature in related.features]

    def computed(rows):
        query = sources.with_features(db, relations.resolve(db, rows), related).sql
        return {(row["id"], name): row[name] for row in db.run("SELECT * FROM {q} f", q=query) for name in names}

    assert len(names) > 100
    assert {own.function for own in related.features} >= {
        "count",
        "recency",
        "sum",
        "ratio",
        "mean",
        "max",
        "latest",
        "distinct",
    }
    for seed in range(3):
        moment = datetime(2024, 4, 1, tzinfo=UTC) + timedelta(days=draws.uniform(0, 250))
        own, t = shop.rows("SELECT id, ordered_at FROM orders WHERE ordered_at > %s ORDER BY 2 LIMIT 1", moment)[0]
        ids = f"= {own}" if table == "orders" else "BETWEEN 1 AND 12"
        rows = f"(SELECT *, timestamptz '{t}' AS as_of FROM {table} WHERE id {ids})"
        before = computed(rows)
        shop.run("SAVEPOINT unchanged")
        # Each change is made once, in a new order.
        for change in draws.sample(CHANGES, len(CHANGES)):
            shop.connection.cursor().execute(change, {"t": t, "own": own, "seed": seed, "zone": zone})
        assert computed(rows) == pytest.approx(before)
        shop.run("UPDATE orders SET amount = amount + 1 WHERE ordered_at < %s", t)
        assert computed(rows) != pytest.approx(before)
        shop.run("ROLLBACK TO unchanged")


def test_features_are_what_their_names_say_for_a_table_and_for_one_row(shop, db, with_fees):
    related, t = every_feature(db, "buyers", "joined", "UTC"), "timestamptz '2024-08-01 12:00+00'"
    own, month = f"FROM orders WHERE buyer_id = b.id AND ordered_at < {t}", f"AND ordered_at >= {t} - interval '2160 h'"
    expected = {
        "count of orders, last 90 days": f"count(*) {own} {month}",
        "sum of orders.amount, last 90 days": f"coalesce(sum(amount), 0) {own} {month}",
        "orders.fee per amount, last 90 days": f"sum(fee) / nullif(sum(amount), 0) {own} {month}",
        "highest orders.amount": f"max(amount) {own}",
        "latest orders.amount": f"amount {own} ORDER BY ordered_at DESC LIMIT 1",
        "days since the last of orders": f"extract(epoch FROM {t} - max(ordered_at)) / 86400 {own}",
        "share of orders.channel = web": f"avg((channel = 'web')::int) {own}",
        "count of orders.delivered_at": f"count(*) {own} AND delivered_at < {t}",
        "mean of days to orders.delivered_at": f"avg(extract(epoch FROM delivered_at - ordered_at)) / 86400 "
        f"{own} AND delivered_at < {t}",
        "sum of items.quantity": f"coalesce(sum(quantity), 0) FROM items WHERE order_id IN (SELECT id {own})",
        "count of tickets": "count(*) FROM tickets WHERE buyer_id = b.id AND opened < '2024-08-01'",
    }
    rows = f"(SELECT *, {t} AS as_of FROM buyers WHERE id <= 15)"
    source = sources.with_features(db, relations.resolve(db, rows), related)
    lookup = RowLookup(related)

    for row in db.run("SELECT * FROM {source} f", source=source.sql):
        columns = ", ".join(f'(SELECT {query})::float8 AS "{name}"' for name, query in expected.items())
        assert {name: row[name] for name in expected} == pytest.approx(
            shop.one(f"SELECT {columns} FROM buyers b WHERE id = {row['id']}")
        )
        given = {name: str(row[name]) for name in ("id", "country", "region", "joined", "as_of")}
        if row["id"] <= 3:
            assert lookup.completed(db, given, True) == pytest.approx(
                {own.name: row[own.name] for own in related.features} | given
            )
