"""The calls that only pgfit's own statements make, on Greenplum: a segment's part of a round, and a merge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..ports.greenplum import merging
from ..ports.greenplum.messages import Seat
from ..ports.greenplum.segment import Segment
from ..ports.local.engine import LocalEngine
from ..ports.local.processes import Pool
from .common.call import Call
from .common.placement import limits_of


def serve(call: Call, segment: Segment, pool: Pool, function: bytes, arguments: Sequence[Any]) -> bytes:
    if function == b"merge":
        return merging.step(*arguments)
    content, request = arguments
    return segment.serve(content, request, partial(_hire, call, pool))


def _hire(call: Call, pool: Pool, slot: Seat) -> LocalEngine:
    threads = max(call.settings.threads // slot.peers, 1)
    return LocalEngine(
        pool,
        threads,
        replace(limits_of(call.db, call.settings), role=slot.role, temp_file_limit=slot.temp_file_limit),
        1,
        device=slot.device,
        say=call.db.say,
        slot=(slot.content, slot.peers),
    )
