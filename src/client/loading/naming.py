"""Names that SQL takes without quotes, made of headers and the names of files."""

import re
import unicodedata
from collections.abc import Sequence

from ...ports.postgres.bridge.names import MAX_NAME_BYTES

_SYSTEM_COLUMNS = ("cmax", "cmin", "ctid", "tableoid", "xmax", "xmin")


def plain_name(text: str) -> str:
    """Makes "Bill Length (mm)" bill_length_mm. It leaves room for the number that tells two such names apart."""
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in unicodedata.normalize("NFC", text))
    name = re.sub(r"^(?=\d)", "_", "_".join("".join(kept).lower().split()))
    return name.encode()[: MAX_NAME_BYTES - 5].decode(errors="ignore")


def unique_names(headers: Sequence[str]) -> list[str]:
    taken = dict.fromkeys(_SYSTEM_COLUMNS)
    for index, header in enumerate(headers, 1):
        name = stem = plain_name(header) or f"column_{index}"
        count = 1
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken[name] = None
    return list(taken)[len(_SYSTEM_COLUMNS) :]
