import csv
import datetime as dt
import gzip
import io
from decimal import Decimal

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pgfit.client.loading import duck
from pgfit.client.loading.spellings import NUMBER, SPELLINGS
from support.commands import complaint_of, output_of
from support.sql import columns

CLEAN = '''\
zip,name,price,born,seen,paid
01067,"Müller, Zoë",1234.5,2024-01-15,2024-01-15 13:05:00,true
10115,"a ""b""",-0.25,2023-12-03,,false
99501,,,,2022-02-28 00:10:00,
'''
TYPES = ["text", "text", "double precision", "date", "timestamp without time zone", "boolean"]
ROWS = [
    ("01067", "Müller, Zoë", 1234.5, dt.date(2024, 1, 15), dt.datetime(2024, 1, 15, 13, 5), True),
    ("10115", 'a "b"', -0.25, dt.date(2023, 12, 3), None, False),
    ("99501", None, None, None, dt.datetime(2022, 2, 28, 0, 10), None),
]
SAVED = {
    "clean": CLEAN,
    "german": "\ufeffKunden;;;;;;\r\n;;;;;;\r\nZip;Name;Price;Born;Seen;Paid;\r\n"
    "01067;Müller, Zoë;1.234,50 €;15.01.2024;15.01.2024 13:05;TRUE;\r\n;;;;;;\r\n"
    '10115;"a ""b""";-0,25 €;03.12.2023;#N/A;FALSE;\r\n99501;;;;28.02.2022 00:10;;\r\n;;;;;;\r\n',
    "american": "Exported:,today\n\n zip , name ,price,born,seen,paid\n"
    '01067, "Müller, Zoë","$1,234.50","Jan 15, 2024",1/15/24 1:05 PM,True\n'
    '10115,"a ""b""",($0.25),"December 3, 2023",-,False\n99501,NA,?,NA,2/28/22 12:10 AM,NA',
    "tabs and two files joined": "sep=\t\rzip\tname\tprice\tborn\tseen\tpaid\r"
    "01067\tMüller, Zoë\t1.2345e3\t15-Jan-24\t2024-01-15T13:05\ttrue\rzip\tname\tprice\tborn\tseen\tpaid\r"
    '10115\ta "b"\t-25%\t2023/12/3\t\tfalse\r99501\tNULL\tNaN\t\t28/02/2022 0:10:00\t\r',
}


@pytest.fixture
def load(command, analyst, tmp_path):
    """Loads a text, or a path, into the table "loaded"."""

    def run(content, *flags, encoding="utf-8"):
        if isinstance(content, str):
            (path := tmp_path / "Loaded.csv").write_bytes(content.encode(encoding))
        return command("load", path if isinstance(content, str) else content, *flags, "--table", "loaded")

    yield run
    analyst.run("DROP TABLE IF EXISTS loaded")


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_a_spreadsheet_saves_it_gives_the_clean_table(analyst, load, form):
    assert "Loaded 3 rows" in output_of(load(SAVED[form]))

    assert columns(analyst, "loaded") == list(zip(CLEAN.split()[0].split(","), TYPES, strict=True))
    assert analyst.rows("TABLE loaded") == ROWS


@pytest.mark.parametrize(
    ("text", "cause", "flags", "last"),
    [
        ("a,b\nx,01/02/2024\n", '"01/02/2024" in column "b", line 2', ["--dates", "mdy"], ("x", dt.date(2024, 1, 2))),
        ("a;b\nx;1.234\n", '"1.234" in column "b", line 2', ["--decimal", ","], ("x", 1234.0)),
        ("a\n1\n2\n3\nunknown\n", '"unknown" in column "a", line 5', ["--null", "unknown"], (None,)),
        ("a\n1\n2\n3\n3+\n", '"3+" in column "a", line 5', ["--text", "A"], ("3+",)),
        ("x,1\ny,2\n", "line 1 looks like a row of values", ["--no-header"], ("y", 2)),
        ("a,b\nx,1\nTotal,1\n", "line 3 looks like a row of totals", ["--skip-last", "1"], ("x", 1)),
        ("a,b\nx,1\ny,2\nz\n", "line 4 has 1 cell", ["--pad"], ("z", None)),
        ("a\né\n", "not text in utf-8", ["--encoding", "cp1252"], ("é",)),
    ],
)
def test_a_doubt_names_its_cause_and_the_flag_that_settles_it(analyst, load, text, cause, flags, last):
    complaint = complaint_of(load(text, encoding="cp1252"))

    assert cause in complaint
    assert flags[0] in complaint
    output_of(load(text, *flags, encoding="cp1252"))
    assert analyst.rows("TABLE loaded")[-1] == last


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells"),
        ('a,b\n1,"open\n2,3\n', "line 2"),
        ("a\nx\0\n", "line 2 holds a NUL"),
        ("a,b\n", "no rows"),
        ("a," * 2000, "2001 columns"),
    ],
)
def test_a_broken_file_is_refused(load, text, cause):
    assert cause in complaint_of(load(text))


def test_values_and_names_that_only_look_like_something_else(analyst, load):
    header = ["Land", "Tel. (home)", "id", "ID", "", "xmin", 'x"; --', "2024", "at", "size"]
    rows = [
        ["NA", "+4930123456", "1" * 20, "1.2.10", "1.234", "\\.", "a\nb", "1,5", "2024-01-02T03:04+01:00", "1 kg"],
        ["DE", "+4940123456", "2", "1.2.11", "2.000", "it's", "\\", "7,25", "2024-01-02 03:04:00Z", "2 kg"],
    ]
    csv.writer(text := io.StringIO(), delimiter=";").writerows([header, *rows])

    done = load(text.getvalue())

    at = dt.datetime(2024, 1, 2, 2, 4, tzinfo=dt.UTC)
    values = ["NA", "+4930123456", Decimal("1" * 20), "1.2.10", 1234, "\\.", "a\nb", 1.5, at, "1 kg"]
    names = ["land", "tel_home", "id", "id_2", "column_5", "xmin_2", "x", "_2024", "at", "size"]
    assert analyst.one("SELECT * FROM loaded LIMIT 1") == dict(zip(names, values, strict=True))
    assert 'kept "NA"' in done.stderr
    assert "have a unit" in done.stderr


def test_a_late_value_decides_the_type(analyst, load, tmp_path):
    lines = [f"{10000 + i},{i},,01/02/2024\n" for i in range(3000)]
    path = tmp_path / "late.csv.gz"
    path.write_bytes(gzip.compress("".join(["zip,n,rare,day\n", *lines, "00501,0.5,7,13/02/2024\n"]).encode()))

    output_of(load(path))

    assert [type for _, type in columns(analyst, "loaded")] == ["text", "double precision", "bigint", "date"]
    assert analyst.value("SELECT min(day) FROM loaded") == dt.date(2024, 2, 1)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.decimals(-(10**12), 10**12, places=2), min_size=30, max_size=30), st.sampled_from(",' "))
def test_any_amount_is_read_back_in_either_notation(amounts, separator):
    with duck.workspace() as space:
        for spelling in (spelling for spelling in SPELLINGS if spelling.type == NUMBER):
            marks = {".": spelling.choice, ",": "." if spelling.choice == separator else separator}
            texts = [f"{amount:,}".translate(str.maketrans(marks)) for amount in amounts]
            read = space.db.sql(f"SELECT {spelling.text} FROM (SELECT unnest({texts!r}) AS v)".replace('"', "$$"))
            assert [Decimal(text) for (text,) in read.fetchall()] == amounts


def test_a_table_is_replaced_only_on_request_and_never_in_part(analyst, load):
    output_of(load("n\n1\n"))

    assert "--if-exists replace" in complaint_of(load("n\n2\n"))
    assert "line 2" in complaint_of(load("n\n3\n4.5\n", "--if-exists", "append"))
    output_of(load("n\n5\n", "--if-exists", "append"))
    assert analyst.rows("TABLE loaded") == [(1,), (5,)]
    output_of(load("word\n\\.\nafter\n", "--if-exists", "replace"))
    assert analyst.rows("TABLE loaded") == [("\\.",), ("after",)]


def test_parquet_keeps_its_types(analyst, load, tmp_path):
    duckdb.sql(
        r"""SELECT 1::tinyint AS "Small One", 1.10 AS exact, 'NA' AS word, '' AS empty, [[1.5::float, NULL]] AS grid,
        ['a"\,', NULL] AS words, {'k': 1} AS thing, '\x00\xFF'::blob AS data,
        DATE '2024-02-29' AS day, []::int[] AS few"""
    ).write_parquet(str(tmp_path / "plain"))

    output_of(load((tmp_path / "plain").rename(tmp_path / "part[1].parquet")))

    row = analyst.one("SELECT * FROM loaded")
    assert bytes(row.pop("data")) == b"\0\xff"
    values = [1, Decimal("1.10"), "NA", "", [[1.5, None]], ['a"\\,', None], {"k": 1}, dt.date(2024, 2, 29), []]
    assert (list(row.values()), next(iter(row))) == (values, "small_one")


def test_duckdb_fetches_no_extension():
    with duck.workspace() as space:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert space.db.sql(query).fetchall() == [("false",), ("false",)]


def test_arrays_become_columns(analyst, load, tmp_path):
    x = np.array([[[0.5, np.nan]], [[-np.inf, 2]]], ">f4")
    np.savez(tmp_path / "all.npz", x=x, x_test=x[:1])
    np.save(tmp_path / "y.npy", np.array(["cat", 'a,"b"']))

    assert "--arrays" in complaint_of(load(tmp_path / "all.npz"))
    output_of(load(tmp_path / "all.npz", tmp_path / "y.npy", "--arrays", "x,y"))

    assert columns(analyst, "loaded") == [("id", "bigint"), ("x", "real[]"), ("y", "text")]
    expected = [(0, "{{0.5,NaN}}", "cat"), (1, "{{-Infinity,2}}", 'a,"b"')]
    assert analyst.rows("SELECT id, x::text, y FROM loaded") == expected


def test_a_pickled_array_is_not_opened(load, tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}, {}]))

    assert "Python objects" in complaint_of(load(tmp_path / "objects.npz"))


def test_a_folder_of_images_is_loaded_whole_or_not_at_all(analyst, load, tmp_path):
    for name in ("cats/a.PNG", "dogs/b.jpg", ".cache/c.png"):
        (tmp_path / name).parent.mkdir()
        Image.new("RGB", (4, 3)).save(tmp_path / name)
    for name in ("cats/._a.PNG", "dogs/Thumbs.db", "dogs/z.png"):
        (tmp_path / name).write_text("no image")

    assert "z.png is damaged" in load(tmp_path).stderr
    assert analyst.value("SELECT to_regclass('loaded')") is None
    (tmp_path / "dogs/z.png").unlink()
    assert "Thumbs.db" in load(tmp_path).stderr

    rows = [(path, bytes(image), label) for path, image, label in analyst.rows("TABLE loaded")]
    assert rows == [(path, (tmp_path / path).read_bytes(), path[:4]) for path in ("cats/a.PNG", "dogs/b.jpg")]


def test_a_file_of_a_thousand_columns(analyst, load):
    rows = [[row + column for column in range(1000)] for row in range(3)]

    output_of(load("".join(",".join(map(str, row)) + "\n" for row in rows), "--no-header"))

    assert analyst.rows("SELECT column_1, column_1000 FROM loaded") == [(0, 999), (1, 1000), (2, 1001)]
