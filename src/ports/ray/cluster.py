"""What the coordinator and the driver tell each other."""

from dataclasses import dataclass, field
from typing import Any

from ...errors import UserError, external_routine_exception, unable_to_connect


class ClusterError(UserError):
    """The cluster failed, rather than the work that it was given."""


@dataclass(frozen=True, kw_only=True)
class RayCluster:
    """How to reach the cluster, and the `ProcessConfig` of the driver. Each actor reserves `threads` CPUs."""

    address: str
    threads: int
    wait_seconds: int
    module = f"{__package__}.driver"
    is_forked = False

    def environment(self) -> dict[str, str]:
        return {
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise Ray Client's server keeps a cancelled call's actors, in case their owner comes back.
            "RAY_CLIENT_RECONNECT_GRACE_PERIOD": "0",
        }

    def setup(self) -> tuple[str, tuple[object, ...]]:
        return "configure", (self,)

    def ended(self, detail: str, hint: str) -> UserError:
        return self.lost(f"The process that talks to it is gone. {detail}")

    def unreachable(self, detail: str) -> UserError:
        return self._error("could not connect to", unable_to_connect, detail)

    def lost(self, detail: str) -> UserError:
        return self._error("lost", external_routine_exception, detail)

    def _error(self, verb: str, sqlstate: str, detail: str) -> UserError:
        hint = 'Check the cluster with "ray status", and the setting "ray_address".'
        return ClusterError(f'{verb} the Ray cluster at "{self.address}"', sqlstate=sqlstate, detail=detail, hint=hint)


@dataclass
class RoundResult:
    """The replies of one round, the bytes that it sent over the network, and what the user should hear of it."""

    replies: list[Any] = field(default_factory=list)
    message_bytes: int = 0
    row_bytes: int = 0
    warnings: list[str] = field(default_factory=list)
