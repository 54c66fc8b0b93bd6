"""What a column's name says of its part in a split. It settles only what the values cannot."""

import re
from typing import Literal

# New rows are of new subjects, and of the same places and things. Of other entities they may be either.
Entity = Literal["subject", "fixture", "other"]


def _words(words: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({'|'.join(words.split())})s?(_|$|id$)")


_IDENTIFIER = re.compile(r"(^|_)(id|[upc]id|uuid|guid|key|ref|fk|mrn|email|serial)$|^id_")
_NUMBERED = re.compile(r"_(no|nr|num|number|code|name)$")
_SUBJECTS = _words("patient subject participant respondent session encounter specimen recording speaker mrn")
_PARTIES = _words(
    "customer cust client user member subscriber account acct borrower person employee student driver player "
    "household device machine"
)
_FIXTURES = _words(
    "store shop branch site location zip postcode postal city county state country region area district route station "
    "product item sku article brand category type model movie vendor supplier merchant seller carrier warehouse"
)
_TIME = re.compile(r"^((fiscal_|calendar_)?(year|yr)|month|week|day|t|period|(.*_)?(date|time|timestamp|ts|epoch|at))$")
_CYCLES = {"month": 12, "week": 53, "day": 31, "time": 86_400}
_ATTRIBUTE_TIME = _words(
    r"birth\w* dob born hired? built released? manufactured? founded expir\w* due until to end last latest next"
)


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def entity(name: str) -> Entity | None:
    """Returns what the column identifies, if it is named like an identifier."""
    name = _snake_case(name)
    stem = _NUMBERED.sub("", name)
    kinds: dict[Entity, re.Pattern[str]] = {"fixture": _FIXTURES, "subject": _SUBJECTS, "other": _PARTIES}
    for kind, pattern in kinds.items():
        if pattern.fullmatch(stem) or (_IDENTIFIER.search(name) and pattern.search(name)):
            return kind
    return "other" if _IDENTIFIER.search(name) else None


def cycle(name: str) -> int:
    """Returns the highest value of a number that starts over, such as a month, or else 0."""
    return _CYCLES.get(_snake_case(name).rpartition("_")[2], 0)


def may_date_rows(name: str, *, is_number: bool) -> bool:
    """A date of birth or of expiry describes a row, and does not tell when it arose."""
    name = _snake_case(name)
    return not _ATTRIBUTE_TIME.search(name) and (not is_number or bool(_TIME.search(name)))
