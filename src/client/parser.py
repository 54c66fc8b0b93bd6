"""The argument parser of the `pgfit` command, and its help."""

import argparse
import csv
import textwrap
from pathlib import Path
from typing import NoReturn, TypeAlias

from .. import __version__
from ..install.extension import DEFAULT_SCHEMA
from .embedded.server import DIRECTORY_VARIABLE

_Subparsers: TypeAlias = "argparse._SubParsersAction[_Parser]"

_DIR_HELP = f"the embedded server's folder (default: ${DIRECTORY_VARIABLE}, or ~/.local/share/pgfit/server)"
_DSN_HELP = "a connection string (default: libpq's variables, then the embedded server)"
_EXIT_STATUS = """
exit status:
  0 done, 1 refused or failed, 2 wrong usage, 3 no connection to the server, 4 no extension there, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f'pgfit: {message}. See "{self.prog} --help".\n')


def build_parser() -> _Parser:
    """The parsed `run` names a module beside this one and a function of it."""
    top = _Parser(
        prog="pgfit",
        description="Deep learning inside PostgreSQL.",
        epilog=_examples(
            "demo",
            "load customers.csv",
            """psql -c "SELECT * FROM madlib.fit('churn', 'customers', 'churned')\"""",
            "report churn churn.html",
        )
        + f"\n{_EXIT_STATUS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"pgfit {__version__}")
    choices = top.add_subparsers(metavar="COMMAND", required=True)
    for add in (_embedded, _load, _models, _worker, _installing):
        add(choices)
    return top


def _add(choices: _Subparsers, word: str, run: str, summary: str, *examples: str) -> _Parser:
    parser = choices.add_parser(
        word,
        help=summary,
        description=summary,
        epilog=_examples(*examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # psql has its own -h and its own long options, which must reach it.
        add_help=word != "psql",
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def _connecting(choices: _Subparsers, word: str, run: str, summary: str, *examples: str) -> _Parser:
    parser = _add(choices, word, run, summary, *examples)
    server = parser.add_mutually_exclusive_group()
    server.add_argument("--dsn", help=_DSN_HELP)
    server.add_argument("--dir", type=Path, metavar="D", help=_DIR_HELP)
    return parser


def _examples(*commands: str) -> str:
    return "examples:\n" + textwrap.indent("\n".join(commands), "  pgfit ")


def _embedded(choices: _Subparsers) -> None:
    demo = _add(choices, "demo", "commands.demo", "fit, evaluate and predict on a real table, showing the SQL", "demo")
    server = choices.add_parser("server", help="start, stop or ask after the embedded server")
    actions = server.add_subparsers(metavar="ACTION", required=True)
    summaries = {
        "start": "start the embedded server, and print its connection string last",
        "stop": "stop the embedded server, keeping its data",
        "status": "say whether the embedded server runs",
    }
    for parser in (
        demo,
        *(_add(actions, word, f"commands.{word}", text, f"server {word}") for word, text in summaries.items()),
        _add(choices, "psql", "commands.psql", "open psql on the embedded server; other arguments go to psql"),
    ):
        parser.add_argument("--dir", type=Path, metavar="D", help=_DIR_HELP)


def _load(choices: _Subparsers) -> None:
    parser = _connecting(
        choices,
        "load",
        "load_command.load",
        "copy a CSV, Excel, Parquet or NumPy file, or a folder of images, into a table",
        "load customers.csv",
        "load export.csv --table sales.orders --encoding cp1252 --dates dmy --if-exists replace",
        "load budget.xlsx --sheet 2024",
        "load mnist.npz --arrays x_train,y_train --table digits",
        "load photos/ --dsn 'host=db dbname=shop'",
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a file, a folder of images, or several NumPy files")
    add("--table", metavar="T", help="as in SQL (default: the file's name)")
    add("--if-exists", choices=("error", "replace", "append"), default="error", help="(default: %(default)s)")
    add("--arrays", type=_words, metavar="A,B", help="the arrays to take of NumPy's files (default: all)")
    add("--sheet", metavar="NAME", help="the sheet to take of a workbook that has several")
    add = parser.add_argument_group("CSV and Excel, where the file itself does not settle it").add_argument
    add("--encoding", type=_encoding, default="utf-8", metavar="E", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--delimiter", type=_delimiter, metavar="C", help='one character, or "tab"')
    add("--quotes", action=argparse.BooleanOptionalAction, help="whether quotes enclose cells, or are part of the text")
    add("--skip", type=_count, metavar="N", help="leave out that many lines above the header")
    add("--skip-first", type=_count, default=0, metavar="N", help="leave out that many rows below the header")
    add("--skip-last", type=_count, metavar="N", help="leave out that many rows at the end")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--pad", action="store_true", help="fill rows that have too few cells with NULL")
    add("--decimal", choices=(".", ","), metavar="MARK", help='"." or ","')
    add("--dates", choices=("dmy", "mdy"), help="whether the day or the month comes first")
    add("--first-year", type=_year, metavar="Y", help="the earliest year that two digits can mean, such as 1930")
    add("--null", action="append", default=[], metavar="TEXT", help="one more way to write NULL; may be repeated")
    add("--text", type=_words, action="extend", default=[], metavar="A,B", help="columns to keep just as written")
    add("--number", type=_words, action="extend", default=[], metavar="A,B", help="columns to convert despite a loss")


def _models(choices: _Subparsers) -> None:
    parser = _connecting(
        choices,
        "pull",
        "model_commands.pull",
        "store a pretrained encoder of text or images, from the Hugging Face hub or a folder",
        "pull sentence-transformers/all-MiniLM-L6-v2 --model minilm",
        "pull ./resnet-50",
    )
    add = parser.add_argument
    add("source", metavar="NAME_OR_FOLDER")
    add("--model", metavar="M", help="(default: the last part of the name)")
    add("--revision", metavar="R", help="a branch, a tag or a commit on the hub (default: main)")
    add("--no-deploy", action="store_true", help="leave the deployed version as it is")

    parser = _connecting(
        choices,
        "import",
        "model_commands.import_model",
        "store a .keras, .h5 or .pgfit file as a version of a model",
        "import churn.pgfit",
        "import iris.h5 --features sepal_length,sepal_width --target species --labels setosa,versicolor,virginica",
        "import resnet.keras --model pets --features image --labels-file classes.txt --scale 255",
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("--model", metavar="M", help="(default: the file's name)")
    add("--no-deploy", action="store_true", help="leave the deployed version as it is")
    group = parser.add_argument_group("a Keras model that pgfit did not export")
    add, labels = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add(
        "--features",
        type=_words,
        metavar="A,B",
        help="a column for each input value, or an array or image for each input",
    )
    add("--target", metavar="T", help='the column that it predicts (default: "label", or "target" for a number)')
    labels("--labels", type=_words, metavar="A,B", help="its classes, in the order of its outputs (default: 0, 1, ...)")
    labels("--labels-file", type=Path, metavar="F", help="the same, one on each line")
    add("--task", choices=("classification", "regression"), help="(default: by its last layer)")
    add("--offset", type=float, metavar="X", help="subtract this from every input value")
    add("--scale", type=float, metavar="X", help="then divide by this, such as 255")
    add("--image-size", type=_count, metavar="N", help="the height and width, if the model leaves them open")

    summary = "write a version, with its feature encoding, as .keras, .onnx or .pgfit"
    export = _connecting(
        choices, "export", "model_commands.export_model", summary, "export churn churn.onnx", "export churn@3 v3.pgfit"
    )
    summary = "write one HTML page about a version"
    report = _connecting(
        choices, "report", "model_commands.report", summary, "report churn churn.html --source new_customers"
    )
    for parser in (export, report):
        parser.add_argument("model", metavar="MODEL", help="a name, or name@version")
        parser.add_argument("file", type=Path, metavar="FILE", help="is replaced if it exists")
    report.add_argument("--source", metavar="S", help="a table or a query to measure the version on")


def _worker(choices: _Subparsers) -> None:
    summary = "run the jobs that the role of the connection submits, until it is stopped"
    _connecting(choices, "worker", "commands.worker", summary, 'worker --dsn "$DATABASE_URL"')


def _installing(choices: _Subparsers) -> None:
    install = _add(
        choices,
        "install",
        "commands.install",
        "put the extension's files into an existing server, or plain SQL into a database",
        "install --pg-config /usr/lib/postgresql/15/bin/pg_config",
        'install --no-extension --dsn "$DATABASE_URL"',
    )
    install.add_argument("--pg-config", metavar="P", help="that server's pg_config (default: the one on the PATH)")
    install.add_argument("--schema", metavar="S", help=f"for the SQL (default: {DEFAULT_SCHEMA})")
    install.add_argument(
        "--no-extension", action="store_true", help="install or upgrade with no PL/Python or superuser"
    )
    hosts = install.add_mutually_exclusive_group()
    hosts.add_argument(
        "--dsn", help="that database, or the Greenplum whose hosts ssh covers (default: libpq's variables)"
    )
    hosts.add_argument("--this-host", action="store_true", help="Greenplum: leave the other hosts alone")

    doctor = _add(
        choices, "doctor", "commands.doctor", "say what is wrong and how to mend it", "doctor --dsn dbname=shop"
    )
    server = doctor.add_mutually_exclusive_group()
    server.add_argument("--dsn", help=_DSN_HELP)
    server.add_argument("--pg-config", metavar="P", help="an installation, examined without connecting")
    server.add_argument("--dir", type=Path, metavar="D", help=_DIR_HELP)


def _words(text: str) -> list[str]:
    return [word.strip() for line in csv.reader(text.splitlines(), skipinitialspace=True) for word in line]


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number")
    return int(text)


def _year(text: str) -> int:
    if not 1000 <= _count(text) <= 9900:
        raise argparse.ArgumentTypeError(f"{text!r} is no year from 1000 to 9900")
    return int(text)


def _delimiter(text: str) -> str:
    text = "\t" if text.lower() in ("tab", r"\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError('give one character, or "tab"')
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is no known encoding") from None
    return text
