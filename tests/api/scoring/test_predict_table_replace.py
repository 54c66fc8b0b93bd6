"""`"if_exists": "replace"` deletes nothing but old predictions."""

import pytest

from support.sql import predict_table, refused

SETUP = """
    CREATE SCHEMA replacing; SET LOCAL search_path = replacing, analyst;
    CREATE TABLE own AS SELECT id, age, plan, spend, NULL::boolean AS prediction FROM customers;
    ALTER TABLE own ADD PRIMARY KEY (id);
    CREATE VIEW old AS SELECT * FROM own WHERE age > 60;
    CREATE FUNCTION hidden() RETURNS SETOF own LANGUAGE plpgsql
        AS $$ BEGIN RETURN QUERY EXECUTE 'SELECT * FROM replacing.own WHERE id < 9'; END $$;
    CREATE FUNCTION age_of(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT age FROM replacing.own WHERE id = $1';
    CREATE TABLE parted (LIKE own) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (500);
    CREATE TABLE late PARTITION OF parted DEFAULT;
    INSERT INTO parted TABLE own;
"""
ALL = ["id", "age", "plan", "spend"]


@pytest.fixture(scope="module")
def client(server, admin, churn):
    admin.run("GRANT CREATE ON DATABASE postgres TO analyst")
    with server.connect() as client:
        client.run(SETUP)
        admin.run("REVOKE CREATE ON DATABASE postgres FROM analyst")
        client.run("SET search_path = replacing, analyst")
        yield client


def replace(client, source, output, keep=ALL):
    return predict_table(client, "churn", source, output, keep, if_exists="replace")


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("(SELECT * FROM own WHERE age > 60)", "own"),
        ("(SELECT * FROM own WHERE id < 9 FOR UPDATE)", "own"),
        ("(SELECT * FROM customers WHERE id IN (SELECT id FROM own WHERE age > 60))", "own"),
        ("old", "own"),
        ("(SELECT * FROM hidden())", "own"),
        ("(SELECT id, age_of(id) AS age, plan, spend FROM customers LIMIT 3)", "own"),
        ("early", "parted"),
        ("parted", "early"),
    ],
)
def test_a_table_that_the_source_reads_keeps_its_rows(client, source, output, read_before):
    before = client.rows(f"SELECT * FROM {output} ORDER BY id")
    client.run(f"BEGIN; SELECT count(*) FROM {output if read_before else 'customers'}; SAVEPOINT before")

    with refused("42809", '"if_exists": "update"'):
        replace(client, source, output)

    client.run("ROLLBACK TO before; COMMIT")
    assert client.rows(f"SELECT * FROM {output} ORDER BY id") == before


def test_a_transaction_may_read_the_table_and_then_replace_it_twice(client):
    client.run("BEGIN; CREATE TABLE looked_at (LIKE own INCLUDING ALL, note text); TABLE looked_at")
    for count in (5, 7):
        assert replace(client, f"(SELECT * FROM customers LIMIT {count})", "looked_at") == count
        assert client.value("SELECT count(*) FROM looked_at") == count
    client.run("ROLLBACK")


def test_one_partition_may_replace_another(client):
    client.run("BEGIN")
    assert replace(client, "(SELECT id + 1000 AS id, age, plan, spend FROM early)", "late") == 499
    assert client.value("SELECT count(*) FROM parted") == 998
    client.run("ROLLBACK")


@pytest.mark.parametrize(
    "dependent",
    [
        "CREATE TABLE notes (id int REFERENCES scores ON DELETE CASCADE)",
        "CREATE TABLE notes (id int REFERENCES scores ON DELETE SET NULL)",
        "CREATE TABLE notes () INHERITS (scores)",
        """CREATE TABLE notes (id int);
           CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN DELETE FROM notes WHERE id = OLD.id; RETURN OLD; END';
           CREATE TRIGGER forget AFTER DELETE ON scores FOR EACH ROW EXECUTE FUNCTION forget()""",
    ],
)
def test_no_deletion_reaches_another_table(client, dependent):
    client.run("BEGIN; CREATE TABLE scores (id int PRIMARY KEY, prediction bool); INSERT INTO scores VALUES (1)")
    client.run(f"{dependent}; INSERT INTO notes VALUES (1); SAVEPOINT before")

    with refused("2BP01", '"if_exists": "update"'):
        replace(client, "customers", "scores", ["id"])

    assert client.value("ROLLBACK TO before; SELECT id FROM notes") == 1
    client.run("ROLLBACK")


def test_rows_that_another_table_refers_to_can_be_replaced_by_their_like(client):
    client.run("CREATE TABLE referred (id int PRIMARY KEY, prediction bool); INSERT INTO referred VALUES (1)")
    client.run("CREATE TABLE referring (id int REFERENCES referred); INSERT INTO referring VALUES (1)")

    assert replace(client, "(TABLE customers)", "referred", ["id"]) == 1000


def test_columns_of_the_users_own_data_are_not_blanked(client):
    client.run(
        """CREATE TABLE leads (id int, prediction bool, note text, state text DEFAULT 'new',
               bonus numeric(4, 1) DEFAULT 0, shape json,
               at timestamptz DEFAULT now(), n serial, twice int GENERATED ALWAYS AS (2 * id) STORED)"""
    )
    for _ in range(2):
        assert replace(client, "(TABLE customers)", "leads", ["id"]) == 1000

    for column, value in ("note", "call back"), ("state", "won"), ("bonus", "2"), ("shape", "{}"):
        client.run(f"UPDATE leads SET {column} = %s WHERE id = 7", value)
        with refused("42809", f'The values of "{column}" would be lost'):
            replace(client, "customers", "leads", ["id"])
        assert client.value(f"SELECT count(*) FROM leads WHERE id = 7 AND {column} IS NOT NULL") == 1
        client.run(f"UPDATE leads SET {column} = DEFAULT WHERE id = 7")


def test_a_published_table_is_replaced_and_updated(client, admin):
    client.run("CREATE TABLE unpublished (id int, prediction bool)")
    admin.run("CREATE PUBLICATION replacing FOR ALL TABLES")
    try:
        for table in ("published", "unpublished"):
            for mode in ("replace", "replace", "update"):
                assert predict_table(client, "churn", "customers", table, if_exists=mode) == 1000
    finally:
        admin.run("DROP PUBLICATION replacing")


@pytest.fixture(scope="module")
def looped(server, admin, client):
    """Gives the analyst two ways to read this database over another connection."""
    address = {name: admin.value(f"SHOW {name}") for name in ("port", "unix_socket_directories")}
    port, host = address.values()
    admin.run(
        f"""CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink;
        CREATE SERVER loop FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{host}', port '{port}', dbname 'postgres');
        CREATE USER MAPPING FOR analyst SERVER loop OPTIONS (user 'analyst', password_required 'false');
        GRANT USAGE ON FOREIGN SERVER loop TO analyst;
        GRANT EXECUTE ON FUNCTION dblink_connect_u(text, text) TO analyst"""
    )
    row = "(id int, age int, plan text, spend numeric)"
    client.run(
        f"""SELECT public.dblink_connect_u('loop', 'host={host} port={port} dbname=postgres user=analyst');
        CREATE FOREIGN TABLE mirror {row} SERVER loop OPTIONS (schema_name 'replacing', table_name 'old');
        CREATE FOREIGN TABLE other {row} SERVER loop OPTIONS (schema_name 'analyst', table_name 'customers');
        CREATE FUNCTION linked() RETURNS TABLE {row} LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT *
            FROM public.dblink('loop', 'SELECT id, age, plan, spend FROM replacing.own LIMIT 3') AS t{row}; END $$"""
    )
    yield
    admin.run("DROP EXTENSION postgres_fdw, dblink CASCADE")


@pytest.mark.parametrize("source", ["mirror", "(SELECT * FROM linked())"])
def test_a_table_that_the_source_reads_over_another_connection_keeps_its_rows(client, looped, source):
    with refused("42809", "the source reads them"):
        replace(client, source, "own")

    assert client.value("SELECT count(*) FROM own") == 1000


def test_a_foreign_table_of_other_rows_may_replace(client, looped):
    client.run("BEGIN")
    assert replace(client, "(SELECT * FROM other LIMIT 4)", "own") == 4
    client.run("ROLLBACK")


def test_a_table_that_dblink_reads_by_a_computed_name_keeps_its_rows(client, looped):
    query = "'SELECT id, age, plan, spend FROM replacing.o' || 'wn LIMIT 3'"
    source = f"(SELECT * FROM public.dblink('loop', {query}) AS t (id int, age int, plan text, spend numeric))"

    with refused("55006", "calls dblink"):
        replace(client, source, "own")

    assert client.value("SELECT count(*) FROM own") == 1000
