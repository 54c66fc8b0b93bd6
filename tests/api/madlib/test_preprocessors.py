import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.modules.deep_learning.madlib.packing import buffer_size
from support.madlib import call, unpacked
from support.sql import refused


def pack(user, query, dependent="y", independent="x", *rest):
    user.run(f"CREATE VIEW raw AS {query}")
    call(user, "training_preprocessor_dl", "raw", "packed", dependent, independent, *rest)
    return user.one("SELECT * FROM packed_summary")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("ARRAY['a', 'a!', 'a b', NULL, 'B', 'it''s', '']", [None, "", "B", "a b", "a!", "a", "it's"]),
        ("ARRAY[10, -1, 9]::smallint[]", [-1, 9, 10]),
        ("ARRAY[4.2, 5, 4, 4, 4, 5]::float8[]", [4.0, 4.2, 5.0]),
        ("ARRAY[true, false]", [False, True]),
        ("ARRAY['b', 'a']::varchar(3)[]", ["a", "b"]),
    ],
)
def test_classes_take_madlibs_order_and_each_row_its_slot(user, labels, expected):
    summary = pack(user, f"SELECT ARRAY[n] AS x, y FROM unnest({labels}) WITH ORDINALITY u(y, n)")

    stored = dict(user.rows("SELECT x[1], y FROM raw"))
    slots = unpacked(user, "packed", "y", np.int16)
    assert summary["y_class_values"] == expected
    assert (slots.sum(axis=1) == 1).all()
    assert {
        x: expected[slot] for (x,), slot in zip(unpacked(user, "packed", "x"), slots.argmax(axis=1), strict=True)
    } == stored


def test_training_rows_are_shuffled_and_scaled_in_float32(user):
    pack(user, "SELECT ARRAY[g] AS x, g % 2 AS y FROM generate_series(1, 500) g", "y", "x", 128, 255)

    values = unpacked(user, "packed", "x")[:, 0]
    expected = np.arange(1, 501, dtype=np.float32) * np.float32(1 / 255)
    assert user.rows("SELECT DISTINCT x_shape FROM packed") == [([125, 1],)]
    assert values.tolist() != expected.tolist() == sorted(values.tolist())


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**5), st.integers(1, 10**5) | st.none(), st.integers(1, 40))
def test_buffers_are_even_and_never_larger_than_asked(rows, asked, segments):
    size = buffer_size(asked, rows, segments, [4], [3])

    assert 1 <= size <= min(asked or rows, -(-rows // segments))


@pytest.mark.parametrize(
    ("target", "dtype", "shape"),
    [
        ("ARRAY[g / 4.0, 1e6]", np.float32, (40, 2)),
        ("g / 4.0::float8", np.float32, (40, 1)),
        ("ARRAY[[g, 0], [1, 2]]::float8[]", np.int16, (40, 2, 2)),
    ],
)
def test_real_targets_stay_real_and_shapes_are_true(user, target, dtype, shape):
    summary = pack(user, f"SELECT ARRAY[g] AS x, {target} AS y FROM generate_series(1, 40) g")

    targets = unpacked(user, "packed", "y", dtype)
    assert targets.shape == shape
    assert (
        targets.reshape(40, -1)[:, 0] * (1 if dtype == np.int16 else 4) == unpacked(user, "packed", "x")[:, 0]
    ).all()
    assert (summary["y_class_values"], summary["num_classes"]) == (None, [])


def test_scalars_expressions_quoted_names_and_dates(user):
    query = """SELECT g AS "A, b", g * 2 AS r, DATE '2024-01-01' + g % 2 AS "Day" FROM generate_series(1, 4) g"""

    summary = pack(user, query, '"Day", r > 4', '"A, b", ARRAY["A, b", r]')

    assert summary["independent_varname"] == ["A, b", "independent_var_1"]
    assert summary["dependent_vartype"] == ["date", "boolean"]
    assert [str(day) for day in summary["Day_class_values"]] == ["2024-01-01", "2024-01-02"]
    assert sorted(unpacked(user, "packed", "independent_var_1").tolist()) == [[1, 2], [2, 4], [3, 6], [4, 8]]


def test_validation_takes_the_training_classes_by_position(user):
    pack(user, "SELECT ARRAY[2] AS x, unnest(ARRAY['it''s', 'b', NULL]) AS y", "y", "x", None, 2, [5])
    user.run("""CREATE TABLE "Held Out" AS SELECT ARRAY[8] AS u, unnest(ARRAY['it''s', NULL]) AS v""")

    call(user, "validation_preprocessor_dl", '"Held Out"', '"Held Packed"', "v", "u", "packed")

    summary = user.one('SELECT * FROM "Held Packed_summary"')
    assert (summary["v_class_values"], summary["num_classes"]) == ([None, "b", "it's", None, None], [5])
    assert unpacked(user, '"Held Packed"', "v", np.int16).tolist() == [[0, 0, 1, 0, 0], [1, 0, 0, 0, 0]]
    assert unpacked(user, '"Held Packed"', "u").tolist() == [[4], [4]]
    with refused("22000", 'of "y" is not in the training table'):
        call(user, "validation_preprocessor_dl", "flowers", "out", "y", "x", "packed")


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "fragment"),
    [
        ((None, "out", "y", "x"), "22004", "NULL/empty input table name"),
        (("flowers", " ", "y", "x"), "22004", "NULL/empty output table name"),
        (("flowers", "null", "y", "x"), "22004", "NULL/empty output table name"),
        (("absent", "out", "y", "x"), "42P01", "'absent' does not exist"),
        (("empty", "out", "y", "x"), "22000", "is empty"),
        (("flowers", "common.flowers_packed", "y", "x"), "42P07", "already exists"),
        (("flowers", "out", "y", "z"), "42703", '"z"'),
        (("flowers", "out", None, "x"), "22004", "dependent_varname"),
        (("flowers", "out", "x", "y"), "42804", "must be numeric"),
        (("flowers", "out", "x", "x"), "42701", "two columns"),
        (("flowers", "out", "y", "x", 0), "22023", "buffer_size"),
        (("flowers", "out", "y", "x", None, -1), "22023", "normalizing_const"),
        (("flowers", "out", "y", "x", None, None, [2]), "22023", "has 3 classes"),
        (("flowers", "out", "y", "x[1:1 + id % 2]"), "2202E", "differ in shape"),
        (("flowers", "out", "y", "CASE WHEN id > 2 THEN x END"), "22000", "NULL in 2 rows"),
        (("flowers", "out", "y", "x || nullif(id, 3)::real"), "22000", "NULL, NaN or infinite value in 1 rows"),
        (("flowers", "out", "y", "x || 'NaN'::real"), "22000", "NaN"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_table(user, arguments, sqlstate, fragment):
    user.run("CREATE TABLE empty (LIKE flowers)")

    with refused(sqlstate, fragment):
        call(user, "training_preprocessor_dl", *arguments)

    assert user.value("SELECT to_regclass('out')") is None


def test_conversions_go_both_ways(user):
    reals, smallints = user.rows(
        "SELECT madlib.convert_array_to_bytea('{{1.5,-2},{0.1,1e30}}'::real[]), "
        "madlib.convert_array_to_bytea('{1,-2,32767}'::smallint[])"
    )[0]

    assert bytes(reals) == np.array([1.5, -2, 0.1, 1e30], np.float32).tobytes()
    assert bytes(smallints) == np.array([1, -2, 32767], np.int16).tobytes()
    assert user.value("SELECT madlib.convert_bytea_to_real_array(%s)", reals) == [1.5, -2, 0.1, 1e30]
    assert user.value("SELECT madlib.convert_bytea_to_smallint_array(%s)", smallints) == [1, -2, 32767]
    with refused("22004", "NULL element"):
        user.run("SELECT madlib.convert_array_to_bytea('{1,NULL}'::real[])")
    with refused("22P03", "whole number"):
        user.run("SELECT madlib.convert_bytea_to_real_array(%s)", smallints)
