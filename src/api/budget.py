"""This coordinator's account in the server's ledger. There is one, as the process has one limit and one timer."""

from ..ports.local.ledger import Ledger
from ..ports.local.memory import MemoryAccount
from ..ports.postgres.settings import Settings

_account: MemoryAccount | None = None


def account(settings: Settings) -> MemoryAccount:
    """Opens the account, which bounds this process from then on, or brings it in line with the settings."""
    global _account
    if _account is None:
        _account = MemoryAccount(Ledger(settings.backend.folder / "pgfit.ledger"), settings.resources, 0)
        _account.guard()
    _account.resources = settings.resources
    _account.set_budget(settings.memory_mb << 20)
    return _account
