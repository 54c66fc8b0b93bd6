"""Rewrites SQL with Unicode escapes.

PL/Python converts values to the database's encoding, but hands over the text of a query as UTF-8 whatever that is.
"""

import re

TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/
    | [eE]'(?P<escaped>(?:[^'\\]|\\.|'')*)'
    | '(?P<plain>(?:[^']|'')*)'
    | (?P<tag>\$\w*\$)(?P<dollar>.*?)(?P=tag)
    | "(?P<quoted>(?:[^"]|"")*)"
    | (?P<bare>(?!\$)(?:[\w$]|[^\x00-\x7f])+)""",
    re.VERBOSE | re.DOTALL,
)
_WIDE = re.compile(r"[^\x00-\x7f]")


def ascii_only(query: str) -> str:
    return TOKEN.sub(_rewrite, query)


def _rewrite(token: re.Match[str]) -> str:
    if token[0].isascii():
        return token[0]
    if token.lastgroup is None:
        return " "
    text = token[token.lastgroup]
    if token.lastgroup != "escaped":
        text = text.replace("\\", "\\\\")
    if token.lastgroup in ("quoted", "bare"):
        name = text if token.lastgroup == "quoted" else text.encode().lower().decode()
        return ' U&"' + _WIDE.sub(lambda wide: f"\\+{ord(wide[0]):06x}", name) + '"'
    text = text.replace("'", "''") if token.lastgroup == "dollar" else text
    return " E'" + _WIDE.sub(lambda wide: f"\\U{ord(wide[0]):08x}", text) + "'"
