"""How much the default model learns from columns as people keep them, against what knowing the formula would give."""

from collections.abc import Iterator

from .harness import Bench

_TAGS = """ARRAY(SELECT tag FROM
    unnest('{eco,sale,red,blue,new,kids,wool,silk,large,small,gift,retro,sport,work,home}'::text[])
    WITH ORDINALITY t (tag, k) WHERE u(i, 10 + k::int) < .25)"""
_TAG_EFFECT = "5 * (u(i, 11) < .25)::int - 3 * (u(i, 12) < .25)::int"
_IDS = "ARRAY(SELECT (200 * u(i, 10 + k))::int FROM generate_series(1, 1 + i % 6) k)"
# The column, its effect on the target, and the width of the uniform noise. `u` draws from 0 to 1.
_KINDS = {
    "-9999 in 30% of the rows": (
        "CASE WHEN u(i, 1) < .3 THEN -9999 ELSE 30 * u(i, 2) END",
        "CASE WHEN u(i, 1) < .3 THEN 3 ELSE 2 * sin(10 * u(i, 2)) + 6 * u(i, 2) END",
        1,
    ),
    "whole numbers in text": ("(30 + 600 * u(i, 1))::int::text", "12 * u(i, 1)", 1),
    "amounts in text": ("to_char(500 + 9000 * u(i, 1), 'FM$999,990.00')", "9 * u(i, 1)", 1),
    "dates in text": ("to_char(date '1950-01-01' + (20000 * u(i, 1))::int, 'DD/MM/YYYY')", "9 * abs(u(i, 1) - .5)", 1),
    "150 stores as integers": ("i % 150", "100 * u(i % 150, 2)", 20),
    "postal codes as integers": ("10000 + (89999 * u(i % 150, 9))::int", "6 * u(i % 150, 2)", 1),
    "tags joined by a bar": (f"array_to_string({_TAGS}, '|')", _TAG_EFFECT, 1),
    "text[]": (_TAGS, _TAG_EFFECT, 1),
    "int[] of 200 ids": (_IDS, f"(SELECT sum(4 * u(id, 2) - 2) FROM (SELECT DISTINCT unnest({_IDS}) id) ids)", 1),
    "jsonb": (
        "jsonb_build_object('eco', u(i, 1) < .5, 'box', jsonb_build_object('size', 9 * u(i, 2)))",
        "5 * (u(i, 1) < .5)::int + 9 * u(i, 2)",
        1,
    ),
    "a timestamp that says nothing, a year later": (
        "timestamp '2024-01-01' + i * CASE WHEN i <= 1500 THEN interval '20 min' ELSE interval '5 hours' END",
        "0",
        2,
    ),
}


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as db:
        db.rows(
            "CREATE FUNCTION u(i bigint, salt int) RETURNS float8 IMMUTABLE LANGUAGE sql "
            "AS 'SELECT (hashint8extended(i, salt) & 1048575) / 1048576.0::float8'"
        )
        for number, (kind, (column, effect, noise)) in enumerate(_KINDS.items()):
            name = f"untidy_{number}"
            db.rows(
                f"CREATE TABLE {name} AS SELECT i, {column} AS c, u(i, 3) AS x, {noise} * u(i, 4) AS noise, "
                f"{effect} + u(i, 3) + {noise} * u(i, 4) AS y FROM generate_series(1, 2000) i"
            )
            db.fit(name, f"(SELECT c, x, y FROM {name} WHERE i <= 1500)", "y", {})
            new = f"(SELECT * FROM {name} WHERE i > 1500)"
            found = db.value("SELECT value FROM madlib.evaluate(%s, %s) WHERE metric = 'r2'", name, new)
            best = db.value(f"SELECT 1 - var_pop(noise) / var_pop(y) FROM {new} new")
            yield f"{kind}: r2 {found:.3f} on new rows, where the formula has {best:.3f}"
