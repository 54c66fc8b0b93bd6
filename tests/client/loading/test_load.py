import csv
import datetime as dt
import gzip
import io
import random
import zipfile
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pgfit.client.loading import duck
from pgfit.client.loading.formats import NUMBER, formats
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
    '10115\ta "b"\t-2.5e-1\t2023/12/3\t\tfalse\r99501\tNULL\tNaN\tNULL\t28/02/2022 0:10:00\t\r',
}


@pytest.fixture
def load(command, analyst, tmp_path):
    """Loads a text, or a path, into the table "loaded"."""

    def run(content, *flags, encoding="utf-8"):
        if isinstance(content, str):
            (path := tmp_path / "Loaded.csv").write_bytes(content.encode(encoding))
        return command("load", path if isinstance(content, str) else content, *flags, "--table", "loaded")

    yield run
    analyst.run("DROP TABLE IF EXISTS loaded CASCADE")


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
        ('a,b\n"1.234,5",1.234\n', '"1.234" in column "b", line 2', ["--decimal", ","], (1234.5, 1234.0)),
        ("a\n1\n2\n3\nunknown\n", '"unknown" in column "a", line 5', ["--null", "unknown"], (None,)),
        ("a\n1\n2\n3\n3+\n", '"3+" in column "a", line 5', ["--text", "A"], ("3+",)),
        ("x,1\ny,2\n", "line 1 looks like a row of values", ["--no-header"], ("y", 2)),
        ("a,b\nx,1\nTotal,1\n", "line 3 looks like a row of totals", ["--skip-last", "1"], ("x", 1)),
        ("a,b\nx,1\ny,2\nz\n", "line 4 has 1 cell", ["--pad"], ("z", None)),
        ("a\n25/03/68\n", '"25/03/68" in column "a", line 2', ["--first-year", "1930"], (dt.date(1968, 3, 25),)),
        ("a\n1-Jan-85\n29-Feb-68 1:00\n", "century", ["--first-year", "1900"], (dt.datetime(1968, 2, 29, 1),)),
        ('a\tb\n"x\t1\ny\t0\nz"\t1\n', "a quote in line 2", ["--no-quotes"], ('z"', 1)),
        ('a,b\n1,"x\ny, z"\n', "a quote in line 2", ["--quotes"], (1, "x\ny, z")),
        ('a,b\n1,"x" y\n', "line 2 cannot be read", ["--no-quotes"], (1, '"x" y')),
        ("a,b,c\nx,y,1\nA note,,\n*more,,\n", "line 3 looks like", ["--skip-last", "2"], ("x", "y", 1)),
        ("a,b,c\nx,y,1\nSource:,census,\n", "line 3 looks like", ["--skip-last", "1"], ("x", "y", 1)),
        ("a,b\nx,1\nNew York,\n", "line 3 looks like", ["--skip-last", "0"], ("New York", None)),
        ("a,b\n,kg\nx,1\ny,2\n", '"kg" in column "b", line 2', ["--skip-first", "1"], ("y", 2)),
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
    assert '"NA" in column "land" is kept' in done.stderr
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
        for format in (format for format in formats(None, None, 1969) if format.type == NUMBER):
            marks = {".": format.choice, ",": "." if format.choice == separator else separator}
            texts = [f"{amount:,}".translate(str.maketrans(marks)) for amount in amounts]
            read = space.db.sql(f"SELECT {format.text} FROM (SELECT unnest({texts!r}) AS v)".replace('"', "$$"))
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


def test_parquet_values_that_no_array_or_timestamp_holds_are_kept(analyst, load, tmp_path):
    duckdb.sql(
        r"""FROM (VALUES
            ([[1, 2], [3]], [[1], NULL], [[[1]], [[]]], [[1], [2]], {'x': 'nan'::double, 's': 'a\"NaN'},
                [{'x': '-inf'::float}], '2024-01-01 00:00:00.123456789'::timestamp_ns, {'d': 1234567890123456789.01}),
            ([[4]], [[2]], [[[2]]], [], NULL, NULL, NULL, NULL)
        ) AS t (ragged, holed, deep, even, thing, things, fine, long)"""
    ).write_parquet(str(path := tmp_path / "nested.parquet"))

    output_of(load(path))

    first, second = analyst.rows("SELECT ragged, holed, deep, even, thing, things, fine, long ->> 'd' FROM loaded")
    assert first[:4] == ([[1, 2], [3]], [[1], None], [[[1]], [[]]], [[1], [2]])
    assert first[4:6] == ({"x": "NaN", "s": 'a\\"NaN'}, [{"x": "-Infinity"}])
    assert first[6:] == ("2024-01-01 00:00:00.123456789", "1234567890123456789.01")
    assert second == ([[4]], [[2]], [[[2]]], [], None, None, None, None)
    assert dict(columns(analyst, "loaded"))["even"] == "integer[]"


def test_arrays_lose_no_nanosecond_and_no_byte(analyst, load, tmp_path):
    np.save(tmp_path / "at.npy", np.array(["2024-01-01T00:00:00.123456789", "NaT"], "datetime64[ns]"))
    np.save(tmp_path / "word.npy", np.array([b"caf\xe9"]))

    assert 'array "word" is not text' in complaint_of(load(tmp_path / "word.npy"))
    output_of(load(tmp_path / "at.npy"))
    output_of(load(tmp_path / "at.npy", "--if-exists", "replace"))

    assert analyst.rows("SELECT at FROM loaded") == [("2024-01-01T00:00:00.123456789",), (None,)]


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


def as_csv(table, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([table, *zip(*table.values(), strict=True)])
    return text.getvalue()


def stored(analyst):
    """Gives each column's type and its values as text."""
    return {
        name: (type, [value for (value,) in analyst.rows(f"SELECT {name}::text FROM loaded")])
        for name, type in columns(analyst, "loaded")
    }


def test_a_conversion_is_made_only_if_it_is_reversible(analyst, load):
    texts = {
        "versions": ["1.1", "1.10", "2.0"],
        "wells": ["12E3", "7e10", "400"],
        "currencies": ["$100", "€100", "100 £"],
        "rates": ["5%", "12", "7.5%"],
        "lists": ["1,2", "100,200", "3"],
        "prefixes": ["+1", "+44", "+49"],
        "fine": ["10:00:00.1234567", "10:00:00.1234568", "10:00:00.1234569"],
        "regions": ["NA", "EMEA", "APAC"],
        "words": ["null", "None", "a\r\nb, c, d"],
    }
    numbers = {
        "lakhs": (["1,23,456", "6,718", "999"], NUMBER, ["123456", "6718", "999"]),
        "thousands": (["6,718", "1,000", "NA"], NUMBER, ["6718", "1000", None]),
        "prices": (["$1.50", "-$2.00", "$0.25"], NUMBER, ["1.5", "-2", "0.25"]),
        "changes": (["+1.5", "-2", "1e3"], NUMBER, ["1.5", "-2", "1000"]),
        "doubles": (["0.30000000000000004", "1e-07", "2.0"], NUMBER, ["0.30000000000000004", "1e-07", "2"]),
        "long": (["12345678901234567.89", "0.10", "1.00"], "numeric", ["12345678901234567.89", "0.10", "1.00"]),
        "grouped": (["9,007,199,254,740,993", "1", "2"], "numeric", ["9007199254740993", "1", "2"]),
        "releases": (["1.9", "1.10", "2.0"], "numeric", ["1.9", "1.10", "2.0"]),
        "sexes": (["male", "NA", "female"], "text", ["male", None, "female"]),
    }
    text = as_csv(texts | {name: written for name, (written, _, _) in numbers.items()})

    assert 'column "versions" is text' in load(text).stderr

    expected = {name: ("text", values) for name, values in texts.items()}
    assert stored(analyst) == expected | {name: (type, values) for name, (_, type, values) in numbers.items()}
    output_of(load(text, "--number", "currencies", "--null", "null", "--if-exists", "replace"))
    assert analyst.rows("SELECT currencies, words FROM loaded")[:2] == [(100, None), (100, "None")]


@pytest.mark.parametrize(("delimiter", "point"), [(",", "."), (";", ",")])
def test_any_column_of_numbers_can_be_written_back(analyst, load, delimiter, point):
    """Each value is a number and a unit. A column is text as written, or keeps every number and has one unit."""
    dice, table, meant = random.Random(point), {}, {}
    for name in map("c{}".format, range(120)):
        digits, units = dice.choice([1, 2, 6, 20]), dice.choice([[""], [""], ["€"], ["%"], ["", "%"], ["$", "€"]])
        scales, style = dice.sample(range(4), dice.choice([1, 2])), dice.choice(["f", ",f"])
        numbers = [Decimal(dice.randrange(-3, 10**digits)).scaleb(-dice.choice(scales)) for _ in range(6)]
        meant[name] = [(number, dice.choice(units)) for number in numbers]
        marks = str.maketrans(".,", ".," if point == "." else ",.")
        table[name] = [format(number, style).translate(marks) + unit for number, unit in meant[name]]

    output_of(load(as_csv(table, delimiter), "--decimal", point))

    found = stored(analyst)
    for name, (type, values) in found.items():
        units, fractions = {unit for _, unit in meant[name]}, [number for number, _ in meant[name] if number % 1]
        if len(units) > 1 or len(set(fractions)) < len(set(map(str, fractions))):
            assert (type, values) == ("text", table[name])
        else:
            assert list(map(Decimal, values)) == [n / 100 if unit == "%" else n for n, unit in meant[name]]
    assert {type for type, _ in found.values()} == {"text", "bigint", "numeric", NUMBER}


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("bigint", "01067"),
        ("integer", "+49"),
        ("double precision", "12E3"),
        ("double precision", "9007199254740993"),
        ("real", "0.123456789"),
        ("numeric(5,2)", "1.239"),
        ("date", "2024-01-31 13:05"),
        ("timestamp(0)", "2024-01-31 13:05:00.5"),
        ("timestamp", "2024-01-31 13:05+11:30"),
        ("varchar(3)", "1.250"),
    ],
)
def test_appending_refuses_a_value_that_its_column_would_change(analyst, load, type, value):
    analyst.run(f"CREATE TABLE loaded (n int, v {type})")

    assert " v" in complaint_of(load(f"n,v\n1,{value}\n", "--if-exists", "append")).replace('"v"', "v")
    assert analyst.rows("TABLE loaded") == []


def test_appending_follows_the_types_of_the_table(analyst, load):
    analyst.run("CREATE TABLE loaded (a text, b text, c text, d real, e numeric(5,2), f timestamp, g int, h money)")

    output_of(load("a,b,c,d,e,f,g,h\n1.10,01/02/24,$5,0.1,1.5,31.01.2024,NA,2.5\n", "--if-exists", "append"))

    row = ("1.10", "01/02/24", "$5", 0.1, Decimal("1.50"), dt.datetime(2024, 1, 31), None, Decimal("2.50"))
    assert analyst.rows("SELECT a, b, c, d, e, f, g, h::numeric FROM loaded") == [row]


def test_appending_keeps_units_apart(analyst, load):
    output_of(load("price\n$5\n"))

    assert "in $, but those of the file have €" in complaint_of(load("price\n6 €\n", "--if-exists", "append"))
    output_of(load("price\n$7\n", "--if-exists", "append"))
    assert analyst.rows("TABLE loaded") == [(5,), (7,)]
    output_of(load("price\n6 €\n", "--if-exists", "replace"))


@pytest.mark.parametrize(
    "addition",
    [
        "GRANT SELECT ON loaded TO PUBLIC",
        "CREATE INDEX ON loaded (n)",
        "CREATE VIEW loaded_view AS TABLE loaded",
        "COMMENT ON COLUMN loaded.n IS 'a count'",
    ],
)
def test_replacing_keeps_what_was_added_to_the_table(analyst, load, addition):
    analyst.run(f"CREATE TABLE loaded AS SELECT 1 AS n; {addition}")
    table = analyst.value("SELECT 'loaded'::regclass::oid")

    assert "01067" in complaint_of(load("n\n01067\n", "--if-exists", "replace"))
    assert analyst.rows("TABLE loaded") == [(1,)]
    output_of(load("n,word\n2,new\n", "--if-exists", "replace"))

    assert analyst.rows("SELECT tableoid, * FROM loaded") == [(table, 2, "new")]


def workbook(path, formats=None, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, format in (formats or {}).items():
        sheet[cell].number_format = format
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy := path.with_name("copy.xlsx"), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return copy


@pytest.mark.parametrize("flags", [[], ["--decimal", ","]])
def test_a_worksheet_gives_what_its_cells_stand_for(analyst, load, tmp_path, flags):
    day, moment = dt.date(1955, 3, 25), dt.datetime(2024, 1, 15, 13, 5)
    rows = [
        ["Sales by region"],
        [],
        [None, "Region", "Code", "Zip", "Weight", "Price", "Born", "Seen", "At", "Paid", "Share"],
        [None, "North", "007", 1067, 1.234, 5, day, moment, dt.time(13, 5), True, 0.25],
        [None, None, "120", 10115, 1e-7, 5, None, day, None, False, "#DIV/0!"],
    ]
    formats = {"D4": "00000", "D5": "00000", "E4": "0.0", "F4": '"$"0', "F5": "0 [$€-407]", "K4": "0%"}
    path = workbook(tmp_path / "a.xlsx", formats, ["A1:K1", "B4:B5"], Notes=[["Read me"], ["first"]], Sales=rows)

    assert 'took sheet "Sales"' in load(rewritten(path, b'ref="A1:K5"', b'ref="A1"'), *flags).stderr

    assert analyst.rows("TABLE loaded") == [
        ("North", "007", "01067", 1.234, "5$", day, moment, dt.time(13, 5), True, 0.25),
        ("North", "120", "10115", 1e-7, "5€", None, dt.datetime(1955, 3, 25), None, False, None),
    ]


def test_a_workbook_of_several_tables_needs_a_sheet(analyst, load, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Jan=[["a", "b"], [1, 2]], Feb=[["a", "b"], [3, 4]])

    assert "--sheet" in complaint_of(load(path))
    assert 'no sheet "Fbe"' in complaint_of(load(path, "--sheet", "Fbe"))
    assert "no Excel workbook" in complaint_of(load(rewritten(path, b"</row>", b"")))
    output_of(load(path, "--sheet", "Feb"))
    assert analyst.rows("TABLE loaded") == [(3, 4)]


def test_a_formula_gives_its_result_or_is_refused(analyst, load, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Sums=[["a", "b"], [2, "=A2*2"]])

    assert "cell B2 has no stored result" in complaint_of(load(path))
    assert "cell B2 has no stored result" in complaint_of(load(rewritten(path, b"</f>", b"</f><v>0</v>")))
    output_of(load(rewritten(path, b"</f>", b"</f><v>4</v>")))
    assert analyst.rows("TABLE loaded") == [(2, 4)]
