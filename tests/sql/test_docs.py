"""Keeps the manual true."""

import re
from pathlib import Path

import pytest

from pgfit.api.fit_options import READERS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("page", ["README.md", "docs/sql.md", "docs/long-runs.md"])
def test_the_sql_on_the_page_runs(analyst, customers, page):
    blocks = "".join(re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))

    for statement in blocks.replace("'churn'", f"'{page}'").split(";\n")[:-1]:
        analyst.run(statement)

    assert analyst.value("SELECT (metrics ->> 'accuracy')::float8 FROM madlib.models WHERE model = %s", page) > 0.9


def test_every_function_view_and_option_is_named(admin):
    names = admin.rows(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'madlib'::regnamespace "
        "UNION SELECT relname FROM pg_class WHERE relnamespace = 'madlib'::regnamespace AND relkind = 'v'"
    )

    public = [name for (name,) in names if not name.startswith("_")]
    assert [name for name in (*public, *READERS) if not re.search(rf"[`\".]{name}\b", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("#+ (.*)", text)]
        assert not anchor or anchor in headings, f"{path}#{anchor}"
