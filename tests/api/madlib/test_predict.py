import pytest

from support.madlib import SGD, call, load
from support.sql import dense, refused, sequential


def byom(user, table, independent, *rest, model=("starts", 1)):
    user.run("DROP TABLE IF EXISTS out")
    call(user, "madlib_keras_predict_byom", *model, table, "id", independent, "out", *rest)
    return user.rows("SELECT * FROM out")


def test_null_and_padded_classes_are_sql_null_and_apostrophes_survive(user):
    user.run("CREATE TABLE odd AS SELECT id, x, nullif(replace(y, 'c', 'it''s'), 'a') AS y FROM flowers")
    call(user, "training_preprocessor_dl", "odd", "packed", "y", "x", None, None, [4])
    id = load(user, sequential([2], dense(4, "softmax")))
    call(user, "madlib_keras_fit", "packed", "m", "architectures", id, SGD.replace("0.1", "1"), "epochs=100", 1)

    call(user, "madlib_keras_predict", "m", "odd", "id", "x", "best", "response")
    call(user, "madlib_keras_predict", "m", "odd", "id", "x", "every", 99)
    user.run("SELECT madlib.import_madlib_model('odd', 'm')")

    assert user.value("SELECT bool_and(class_value IS NOT DISTINCT FROM y) FROM best JOIN odd USING (id)")
    assert user.rows("SELECT class_value, count(*) FROM every GROUP BY 1 ORDER BY 1") == [
        ("b", 90),
        ("it's", 90),
        (None, 180),
    ]
    assert user.value("SELECT bool_and(madlib.predict('odd', o) IS NOT DISTINCT FROM y) FROM odd o")


def test_a_single_sigmoid_is_decided_by_its_probability(user):
    model = "architectures", load(user, sequential([1], dense(1, "sigmoid")), [[1], [0]])
    user.run("CREATE TABLE signs AS SELECT id, id AS x FROM unnest(ARRAY[-2, 2]) id")

    assert [row[2] for row in byom(user, "signs", "x", "response", model=model)] == ["0", "1"]
    assert [row[2] for row in byom(user, "signs", "x", "response", None, ["no", "yes"], model=model)] == ["no", "yes"]
    assert [row[2:4] for row in byom(user, "signs", "x", 0.5, model=model)] == [("0", pytest.approx(0.880797))]


def test_each_row_is_scored_and_a_missing_value_gives_null(user):
    user.run(
        """CREATE VIEW gaps AS SELECT *
           FROM (VALUES (1, ARRAY[0, 0]::real[]), (1, ARRAY[9, 0]), (2, NULL), (3, ARRAY[1, NULL]),
                        (NULL, ARRAY[9, 0])) v(id, other)"""
    )

    rows = byom(user, "gaps", "other", 2, None, ["a", "b", "c"])

    assert [(id, label, rank) for id, _, label, _, rank in rows] == [
        *[(1, "a", 1), (1, "b", 2), (1, "c", 1), (1, "b", 2)],
        *[(2, None, None), (3, None, None), (None, "c", 1), (None, "b", 2)],
    ]
    assert "2 rows hold NULL, NaN or an infinity, so their predictions are NULL" in user.notices


def test_expressions_the_constant_and_many_chunks(user):
    user.run("CREATE TABLE many AS SELECT id, id % 3 * 10 AS a FROM generate_series(1, 30000) id")

    byom(user, "many", "ARRAY[a, 0]", 0.0, False, None, 10)

    assert user.rows("SELECT count(*), count(DISTINCT (id % 3, class_value, prob::numeric(6, 5))) FROM out") == [
        (90000, 9)
    ]
    assert user.value("SELECT prob FROM out WHERE id = 29998 AND class_value = '1'") == pytest.approx(
        0.307196, abs=1e-5
    )


def test_an_empty_table_gives_an_empty_table(user):
    user.run("CREATE TABLE empty (LIKE flowers)")

    assert byom(user, "empty", "x") == []


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "fragment"),
    [
        (("flowers", "x", "Prob"), "22023", "invalid pred_type"),
        (("flowers", "x", "2"), "22023", "without quotes"),
        (("flowers", "x", 0), "22023", "invalid pred_type"),
        (("flowers", "x", 1.0), "22023", "invalid pred_type"),
        (("flowers", "x[1:1]"), "42804", "input shape"),
        (("flowers", "x[1:1 + id % 2]"), "2202E", "differ in shape"),
        (("flowers", "x", None, None, ["a", "b"]), "42804", "2 class values"),
        (("flowers", "x", None, None, None, 0), "22023", "normalizing_const"),
        (("flowers", "x", None, None, None, None, 2), "42804", "number of dependent variables"),
        (("packed", "x"), "42809", "is a packed table"),
        (("", "x"), "22004", "NULL/empty input table name"),
    ],
)
def test_bad_arguments_are_refused(user, arguments, sqlstate, fragment):
    user.run("CREATE VIEW packed AS SELECT buffer_id AS id, x FROM flowers_packed")

    with refused(sqlstate, fragment):
        byom(user, *arguments)


def test_byom_needs_weights_and_predict_needs_the_summarys_columns(user):
    call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 1, SGD, None, 1)
    user.run("ALTER TABLE m_summary DROP normalizing_const")

    with refused("22004", "has no weights"):
        byom(user, "flowers", "x", model=("architectures", load(user, sequential([2], dense(3)))))
    with refused("42703", "normalizing_const"):
        call(user, "madlib_keras_predict", "m", "flowers", "id", "x", "out")
