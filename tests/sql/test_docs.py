"""Keeps the manual true."""

import ast
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest

import pgfit
from pgfit import api
from pgfit.client.parser import build_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_REFERENCE = ("README", "architecture", "benchmarks", "contributing", "python", "tutorial")
REFERENCE = "".join(
    re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL) for page in PAGES if page.stem not in NO_REFERENCE
)


@pytest.mark.parametrize("page", ["README.md", "docs/sql.md", "docs/long-runs.md"])
def test_the_sql_on_the_page_runs(analyst, customers, page):
    blocks = "".join(re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))

    for statement in blocks.replace("'churn'", f"'{page}'").split(";\n")[:-1]:
        analyst.run(statement)

    assert analyst.value("SELECT (metrics ->> 'accuracy')::float8 FROM madlib.models WHERE model = %s", page) > 0.9


def undescribed(names):
    """A name is described where the reference begins a code span, or an indented signature, with it."""
    return sorted(name for name in names if not re.search(rf'(`|^    )(CALL )?(madlib\.)?"?{name}\b', REFERENCE, re.M))


def test_every_function_and_view_is_in_the_reference(admin):
    names = admin.rows(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'madlib'::regnamespace "
        "UNION SELECT relname FROM pg_class WHERE relnamespace = 'madlib'::regnamespace AND relkind IN ('r', 'v')"
    )

    assert undescribed(name for (name,) in names if not name.startswith("_")) == []


def test_every_option_of_every_function_is_in_the_reference():
    keys = set()
    for module in pkgutil.walk_packages(api.__path__, "pgfit.api."):
        source = Path(importlib.util.find_spec(module.name).origin).read_text()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("arguments.options", "options"):
                keys |= set(eval(ast.unparse(node.args[1]), vars(importlib.import_module(module.name))))

    assert keys > {"epochs", "if_exists", "plan_size"}
    assert undescribed(keys) == []


def test_every_flag_and_method_of_the_client_is_in_the_manual():
    def flags(parser):
        for action in parser._actions:
            yield from (flag for flag in action.option_strings if flag.startswith("--"))
            for command in action.choices.values() if isinstance(action.choices, dict) else ():
                yield from flags(command)

    python = (ROOT / "docs/python.md").read_text()
    assert [flag for flag in flags(build_parser()) if not re.search(rf"{flag}(?![\w-])", REFERENCE)] == []
    assert [name for name in vars(pgfit.Connection) if name[0] != "_" and f"`{name}(" not in python] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("#+ (.*)", text)]
        assert not anchor or anchor in headings, f"{path}#{anchor}"
