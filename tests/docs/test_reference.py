"""Checks that the reference covers everything that a user can call, set or be told."""

import ast
import importlib.util
import pkgutil
import re
from pathlib import Path

import pgfit
from pgfit import api, errors
from pgfit.client.parser import build_parser
from support.manual import DOCS, blocks, prose

REFERENCE = DOCS / "reference"
FUNCTION_PAGES = [REFERENCE / page for page in ("functions.md", "pretraining.md", "madlib.md")]
PUBLIC_ROUTINES = "FROM pg_proc WHERE pronamespace = 'madlib'::regnamespace AND proname !~ '^_'"


def missing(names, pattern, text):
    """Returns the names for which the pattern, with the name in place of {}, is not in the text."""
    assert names
    return sorted(name for name in names if not re.search(pattern.format(name), text, re.MULTILINE))


def test_every_function_has_a_signature_with_all_its_arguments(admin):
    text = "".join(map(prose, FUNCTION_PAGES))
    # `train` refers to the signature of `fit`, and `message` only selects a help text.
    routines = admin.rows(f"SELECT proname, proargnames[:pronargs] {PUBLIC_ROUTINES}")
    absent = []
    for routine, arguments in routines:
        shown = "fit" if routine == "train" else routine
        signature = re.search(rf"(?:`|^    )(?:CALL )?{shown}\(([^)]*)\)", text, re.MULTILINE)
        if not signature or set(arguments or ()) - {"message", *re.findall(r"\w+", signature[1])}:
            absent.append((routine, arguments))

    assert routines
    assert absent == []


def test_every_function_has_an_example(admin):
    examples = "".join(block for page in FUNCTION_PAGES for block in blocks(page, "sql"))

    assert missing(admin.value(f"SELECT array_agg(proname::text) {PUBLIC_ROUTINES}"), r"madlib\.{}\(", examples) == []


def test_every_view_is_described_with_all_its_columns(admin):
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", prose(REFERENCE / "views.md"), re.DOTALL | re.MULTILINE))
    views = admin.rows(
        "SELECT relname, array_agg(attname::text) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
        "WHERE relnamespace = 'madlib'::regnamespace AND relkind = 'v' AND relname !~ '^_' GROUP BY relname"
    )

    assert {view: missing(columns, "`{}`", sections.get(view, "")) for view, columns in views} == {
        view: [] for view in sections
    }


def test_every_option_is_described():
    keys = set()
    for module in pkgutil.walk_packages(api.__path__, "pgfit.api."):
        source = Path(importlib.util.find_spec(module.name).origin).read_text()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("arguments.options", "options"):
                keys |= set(eval(ast.unparse(node.args[1]), vars(importlib.import_module(module.name))))

    assert keys > {"epochs", "if_exists", "plan_size"}
    assert missing(keys, "`{}`", prose(REFERENCE / "options.md")) == []


def test_every_setting_is_described(admin):
    trigger = admin.value("SELECT prosrc FROM pg_proc WHERE oid = 'madlib._check_setting'::regproc")

    assert missing(re.findall(r"WHEN '(\w+)' THEN", trigger), r"^\| `{}`", prose(REFERENCE / "settings.md")) == []


def test_every_sqlstate_is_described():
    codes = [code for code in vars(errors).values() if isinstance(code, errors.Condition)]
    assert len(codes) > 30

    assert missing(codes, r"^\| [\w, ]*{}", prose(REFERENCE / "errors.md")) == []


def test_every_flag_is_described():
    def flags(parser):
        for action in parser._actions:
            yield from (flag for flag in action.option_strings if flag.startswith("--"))
            for command in action.choices.values() if isinstance(action.choices, dict) else ():
                yield from flags(command)

    assert missing(set(flags(build_parser())), r"{}(?![\w-])", prose(REFERENCE / "command-line.md")) == []


def test_every_python_method_is_described_and_has_an_example():
    page = REFERENCE / "python.md"
    methods = [name for name in vars(pgfit.Connection) if not name.startswith("_")]
    others = ["connect", "load_model", *(name for name in vars(pgfit.ExportedModel) if not name.startswith("_"))]

    assert missing(methods, r"`{}\(", prose(page)) == []
    assert missing(methods, r"\bdb\.{}\(", "".join(blocks(page, "python"))) == []
    assert missing(others, r"\b(pgfit|model)\.{}\(", "".join(blocks(page, "python"))) == []
