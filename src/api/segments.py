"""The calls that only pgfit's own statements make, on Greenplum: a segment's part of a round, and a merge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..ports.greenplum import merging
from ..ports.greenplum.messages import SegmentConfig
from ..ports.greenplum.segment import SegmentServer
from ..ports.local.engine import LocalEngine
from ..ports.local.processes import Pool
from .common import Call
from .common.placement import limits_of


def serve(call: Call, segment: SegmentServer, pool: Pool, function: bytes, arguments: Sequence[Any]) -> bytes:
    if function == b"merge":
        return merging.step(*arguments)
    content, request = arguments
    return segment.serve(content, request, partial(_make_engine, call, pool))


def _make_engine(call: Call, pool: Pool, config: SegmentConfig) -> LocalEngine:
    threads = max(call.settings.threads // config.peers, 1)
    return LocalEngine(
        pool,
        threads,
        replace(limits_of(call.db, call.settings), role=config.role, temp_file_limit=config.temp_file_limit),
        1,
        device=config.device,
        say=call.db.say,
        slot=(config.content, config.peers),
    )
