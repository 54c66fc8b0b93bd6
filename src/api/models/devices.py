"""The view `devices`."""

from typing import Any

from ...modules.deep_learning.training.devices import inventory
from ...ports.greenplum.dispatcher import on_hosts
from ..common import Call


def devices(call: Call) -> list[dict[str, Any]]:
    found = on_hosts(call.db, inventory) if call.db.greenplum else [("localhost", row) for row in inventory()]
    return [{"hostname": host, **row} for host, row in found]
