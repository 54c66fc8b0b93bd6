"""The view `devices`."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...modules.deep_learning.training.devices import inventory
from ...ports.greenplum.dispatcher import on_hosts
from ..common.call import Call

Item = TypeVar("Item")


def devices(call: Call) -> list[dict[str, Any]]:
    return [{"hostname": host, **row} for host, row in on_each_host(call, inventory)]


def on_each_host(call: Call, probe: Callable[[], list[Item]]) -> list[tuple[str, Item]]:
    """Returns what `probe`, which pickles, finds on each of the database's hosts."""
    if call.db.greenplum:
        return on_hosts(call.db, probe)
    return [("localhost", item) for item in probe()]
