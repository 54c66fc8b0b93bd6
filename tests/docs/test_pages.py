"""Checks the form of every page: its links, its opening and its commands."""

import re
import shlex

import pytest

from pgfit.client.parser import build_parser
from support.commands import ROOT
from support.manual import DOCS, PAGES, blocks, name, prose


def links(page):
    """Yields the file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchors(target).count(anchor) != 1)
    ]

    assert broken == []


def test_an_index_lists_every_page():
    listed = {target for index in PAGES if index.name == "README.md" for target, _ in links(index)}

    assert [name(page) for page in PAGES[1:] if page not in listed] == []


def test_the_paths_that_the_manual_names_exist():
    pattern = r"(?<![\w/.])(?:src|sql|tests|examples|benchmarks)/[\w/]*(?:\.py|\.sql)?"
    texts = [re.sub(r"\]\(.*?\)", "", page.read_text()) for page in PAGES if page.parent != DOCS]
    paths = {path for text in texts for path in re.findall(pattern, text)} - {"sql/updates/VERSION.sql"}

    assert "examples/customers.sql" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_page_of_a_folder_opens_with_something_to_run():
    openings = {name(page): page.read_text().partition("\n## ")[0] for page in PAGES if page.parent != DOCS}

    assert [page for page, opening in openings.items() if not re.search("```(sql|sh|python)\n", opening)] == []


def test_the_command_line_accepts_every_command_shown():
    scripts = "".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = [shlex.split(line, comments=True) for line in re.findall(r"(?:^|bin/)pgfit (.*)", scripts, re.MULTILINE)]

    assert len(commands) > 20
    for words in commands:
        assert words[0] == "psql" or build_parser().parse_args(words).run
