"""Columns that are overwritten after their row's time, and keys that go in circles."""

import re

import pytest

from support.sql import fit

# Each overwritten column has a name that says nothing, but for "status", and shows only one kind of evidence.
STORE = """
    CREATE TABLE clients (id int PRIMARY KEY, size float8, kind text, worth float8, gold bool, visited int);
    CREATE TABLE sales (id int PRIMARY KEY, client_id int REFERENCES clients, sold_at timestamp, updated_at timestamp,
        price float8, channel text, status text, step text, mended bool, marked bool, vetted bool);
    CREATE TABLE calls (client_id int REFERENCES clients, called_at timestamp, status text, updated_at timestamp);
    CREATE FUNCTION visit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE clients c SET visited = coalesce(visited, 0) + 1 WHERE kind = 'a' AND id = NEW.client_id;
        RETURN NEW; END $$;
    INSERT INTO clients SELECT c, 0.02 + 0.2 * draw(c, -3), (ARRAY['a', 'b'])[1 + c % 2], 0, false, c % 5
        FROM generate_series(1, 150) c;
    INSERT INTO sales SELECT id * 1000 + day, id, at, at + (draw(day, id + 1) < 0.2)::int * interval '9 days',
            100 * draw(id, day + 800), (ARRAY['web', 'phone'])[1 + (draw(id, day + 7) < 0.5)::int],
            (ARRAY['kept', 'sent back'])[1 + (draw(id, day + 900) < 0.2)::int],
            CASE WHEN day > 294 THEN 'packing' WHEN day % 2 = 0 THEN 'filed' ELSE 'done' END,
            draw(day, id + 1) < 0.2, false, draw(id, day + 5) < 0.5
        FROM (SELECT id, day, timestamp '2024-01-01' + (day + draw(day, id)) * interval '1 day' AS at
              FROM clients, generate_series(0, 299) day WHERE draw(id, day) < size) s;
    INSERT INTO calls SELECT client_id, sold_at, status, sold_at FROM sales WHERE id % 3 = 0;
    UPDATE clients SET worth = total, gold = total > 1500
        FROM (SELECT client_id, sum(price) AS total FROM sales GROUP BY 1) s WHERE client_id = id;
    CREATE TRIGGER visit AFTER INSERT ON calls FOR EACH ROW EXECUTE PROCEDURE visit();
    GRANT UPDATE (vetted) ON sales TO PUBLIC"""
EVIDENCE = {
    "worth": 'follows all of a row\'s rows in "sales"',
    "gold": 'follows all of a row\'s rows in "sales"',
    "visited": 'trigger "visit"',
    "sales.status": "its name",
    "sales.step": "the newest rows",
    "sales.mended": 'a later "updated_at"',
    "sales.marked": "updated rows",
    "sales.vetted": "UPDATE is granted",
}


@pytest.fixture(scope="module")
def store(shop):
    shop.run(STORE)
    shop.run("UPDATE sales SET marked = true WHERE draw(id, 3) < 0.2")
    yield shop
    shop.run("DROP TABLE clients, sales, calls")


def overwritten(client):
    """Returns the notice of each column that the last fit took for overwritten."""
    notices = (re.match(r"left out (.*?): it seems to be overwritten(.*)", notice) for notice in client.notices)
    return {name: own[2] for own in notices if own for name in re.findall(r'"(.*?)"', own[1])}


def features(client, model):
    return " ".join(client.value("SELECT features FROM madlib.model_versions WHERE model = %s", model))


def test_overwritten_columns_are_left_out_with_their_evidence(store):
    store.notices.clear()
    store.run("""SELECT madlib.fit_future('clients', 'clients', 'sales', 'count(*)', '30 days', '{"epochs": 1}')""")
    found, used = overwritten(store), features(store, "clients")

    assert found.keys() == EVIDENCE.keys()
    assert [name for name, evidence in EVIDENCE.items() if evidence not in found[name] or name in used] == []
    assert "size" in used


def test_a_parent_and_the_source_are_judged_too_and_an_option_names_columns_back(store):
    store.notices.clear()
    options = {"related": True, "as_of": "sold_at", "epochs": 1, "immutable": ["status", "clients.gold"]}
    fit(store, "sales", "sales", "channel", options=options)

    assert overwritten(store).keys() == {"clients.worth", "clients.visited", "step", "mended", "marked", "vetted"}
    assert "status" in features(store, "sales").split()


def test_keys_that_go_in_circles_bring_no_target_back(shop, undone):
    # Everyone is their own boss's boss and their team's head, so any join that showed the target would be perfect.
    shop.run("""CREATE TABLE teams (id int PRIMARY KEY, head int, floor int);
        CREATE TABLE people (id int PRIMARY KEY, boss int REFERENCES people, team int REFERENCES teams,
            age int, quit bool);
        INSERT INTO teams SELECT p, p, p % 7 FROM generate_series(0, 599) p;
        INSERT INTO people SELECT p, p # 1, p, 20 + p % 37, draw(p / 2, 1) < 0.5 FROM generate_series(0, 599) p;
        ALTER TABLE teams ADD FOREIGN KEY (head) REFERENCES people""")
    shop.notices.clear()

    fit(shop, "quit", "people", "quit", options={"related": True, "epochs": 1})

    assert not re.search(r"t[0-9]\W+quit", shop.value("SELECT madlib.feature_query('quit')"))
    assert "quit" not in features(shop, "quit")
    assert any('"people.quit": nothing says when' in notice for notice in shop.notices)
