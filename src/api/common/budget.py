"""This coordinator's account in the server's ledger. There is one, as the process has one limit and one timer."""

from ...ports.local.ledger import Ledger
from ...ports.local.memory import MemoryAccount, limit_growth
from ...ports.local.resources import Resources
from ...ports.local.shared_weights import SharedWeights
from ...ports.postgres.catalog.settings import FORK_SERVER_MB, Settings

_account: MemoryAccount | None = None


def limit_to_spare_memory() -> None:
    """Bounds a new coordinator, which receives its first call's arguments before it can read the settings."""
    limit_growth(Resources().spare_memory() // 2)


def account(settings: Settings) -> MemoryAccount:
    """Opens the account, which bounds this process from then on, or brings it in line with the settings."""
    global _account
    if _account is None:
        _account = MemoryAccount(Ledger(settings.backend.folder / "pgfit.ledger"), settings.resources, 0)
        _account.guard()
    _account.resources = settings.resources
    _account.set_budget(settings.memory_mb << 20)
    return _account


def forks_workers(settings: Settings) -> bool:
    return settings.shared_mb >= FORK_SERVER_MB


def shared_weights(settings: Settings) -> SharedWeights:
    """Networks get what the workers' fork server leaves of the setting "shared_mb"."""
    return SharedWeights(settings.backend.folder, (settings.shared_mb - FORK_SERVER_MB * forks_workers(settings)) << 20)
