"""The calls that only pgfit's own statements make, on Greenplum: a segment's part of a round, and a merge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..ports.greenplum.messages import SegmentConfig
from ..ports.greenplum.segment import SegmentServer, merge_step
from ..ports.local.engine import LocalEngine
from .common import Call
from .common.placement import limits_of


def serve(call: Call, segment: SegmentServer, function: bytes, arguments: Sequence[Any]) -> bytes:
    if function == b"merge":
        return merge_step(*arguments)
    content, request = arguments
    return segment.serve(content, request, partial(_make_engine, call))


def _make_engine(call: Call, config: SegmentConfig) -> LocalEngine:
    return LocalEngine(
        call.pool,
        max(call.settings.threads // config.peers, 1),
        replace(limits_of(call.db, call.settings), role=config.role, temp_file_limit=config.temp_file_limit),
        1,
        device=config.device,
        say=call.db.say,
        slot=(config.content, config.peers),
    )
