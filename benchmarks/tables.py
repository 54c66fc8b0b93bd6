"""The synthetic tables of the benchmarks."""

from .harness import Connection


def ten_classes(connection: Connection, rows: int) -> str:
    """32 reals and a class that depends on eight of them, with noise."""
    name = f"ten_classes_{rows}"
    values = ", ".join(f"random_normal()::real AS x{i}" for i in range(32))
    score = "x0 + x1 * x2 + sin(2 * x3) + abs(x4) - x5 / 2 + x6 * x7 / 2 + random_normal() / 2"
    connection.rows(
        f"SELECT setseed(0.1); CREATE TABLE IF NOT EXISTS {name} AS "
        f"SELECT *, least(greatest(floor(({score}) * 1.3 + 4), 0), 9)::int AS y "
        f"FROM (SELECT {values} FROM generate_series(1, {rows})) drawn"
    )
    connection.rows(f"VACUUM ANALYZE {name}")
    return name


def mixed(connection: Connection, rows: int) -> str:
    """A key, a boolean target and 30 features: floats (some NULL), integers, numerics, booleans, texts, a date."""
    name = f"mixed_{rows}"
    if connection.value("SELECT to_regclass(%s)", name):
        return name
    features = [
        *(f"random_normal() AS f{i}" for i in range(12)),
        *(f"CASE WHEN random() > 0.1 THEN exp(random_normal()) END AS m{i}" for i in range(3)),
        *(f"floor(random() * 100)::int AS i{i}" for i in range(5)),
        *(f"(random() * 1000)::numeric(8, 2) AS n{i}" for i in range(2)),
        *(f"random() < 0.3 AS b{i}" for i in range(2)),
        *(f"'kind ' || floor(random() * {kinds}) AS t{i}" for i, kinds in enumerate((3, 5, 12, 50, 1000))),
        "DATE '2020-01-01' + floor(random() * 1500)::int AS day",
    ]
    score = "f0 + f1 * f2 + coalesce(ln(m0), 1) + i0 / 50.0 - 1 + b0::int - (t1 = 'kind 2')::int + random_normal() / 2"
    connection.rows(
        f"SELECT setseed(0.1); CREATE TABLE {name} AS SELECT *, {score} > 0 AS y "
        f"FROM (SELECT id, {', '.join(features)} FROM generate_series(1, {rows}) id) drawn; "
        f"ALTER TABLE {name} ADD PRIMARY KEY (id)"
    )
    connection.rows(f"VACUUM ANALYZE {name}")
    return name
