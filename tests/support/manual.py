"""Reads the pages of the manual."""

import re

from .commands import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    """Returns the page without its fenced code."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def statements(script):
    """Splits SQL at the semicolons that are outside comments and quotes."""
    return re.findall(r"(?>--[^\n]*|\$\$.*?\$\$|'[^']*'|[^;])+;", script, re.DOTALL)
