"""Reads the options `related`, `as_of` and `immutable`."""

from typing import Any

from ....errors import program_limit_exceeded
from ....ports.postgres.related.discovery.links import EXAMPLE, StatedLink
from ....values import check_keys, invalid, text, texts
from ...common import Reader

_MOST_LINKS = 24


def _related(what: str, value: Any) -> bool | list[StatedLink]:
    if isinstance(value, bool):
        return value
    if not (entries := value if isinstance(value, list) else [value]):
        raise invalid(what, value, f"true, or a list such as {EXAMPLE}")
    if len(entries) > _MOST_LINKS:
        raise program_limit_exceeded(f"{what} has {len(entries)} links", hint=f"Give up to {_MOST_LINKS}.")
    return [_link(what, {"table": entry} if isinstance(entry, str) else entry) for entry in entries]


def _link(what: str, entry: Any) -> StatedLink:
    if not isinstance(entry, dict) or "table" not in entry:
        raise invalid(what, entry, f"true, or a list such as {EXAMPLE}")
    check_keys(what, entry, ("table", "on", "from", "time", "known_at"))
    on = entry.get("on")
    names = [on] if isinstance(on, str) else on
    if on is not None:
        pairs = list(zip(names, names, strict=True)) if isinstance(names, list) else isinstance(on, dict) and on.items()
        if not pairs or not all(isinstance(name, str) for pair in pairs for name in pair):
            raise invalid(f'"on" in {what}', on, 'columns and those that they equal, as in {"customer_id": "id"}')
        on = dict(pairs)
    given = {key: text(f'"{key}" in {what}', entry[key]) for key in entry.keys() - {"on"} if entry[key] is not None}
    return StatedLink(
        table=text(f'"table" in {what}', entry["table"]),
        on=on,
        origin=given.get("from"),
        time=given.get("time"),
        timeless="time" in entry and entry["time"] is None,
        known_at=given.get("known_at"),
    )


READERS: dict[str, Reader] = {"as_of": text, "immutable": texts, "related": _related}
