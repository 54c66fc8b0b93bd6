"""Scratch files that count against the session's `temp_file_limit` and against the limit on a server's spools."""

from ...errors import configuration_limit_exceeded
from ...modules.data.spool import SMALL_FILE, ScratchFile
from .memory import MemoryAccount
from .quota import Limits

_HINT = "Use fewer rows or columns, try again when other calls have ended, or ask a superuser to {}."


def scratch_file(limits: Limits) -> ScratchFile:
    return _CountedFile(limits, limits.account) if limits.account else ScratchFile(limits.spool_directory)


class _CountedFile(ScratchFile):
    def __init__(self, limits: Limits, account: MemoryAccount) -> None:
        super().__init__(limits.spool_directory)
        self._limits, self._account, self._ledger = limits, account, account.ledger
        self._in_memory = account.resources.is_in_memory(self.directory)
        self._counted = 0

    def reserve(self, size: int) -> None:
        growth = size - self._counted
        with self._ledger.exclusive():
            own = self._ledger.own.spooled + growth
            self._check_session(own)
            super().reserve(size)
            self._check_server(own + sum(entry.spooled for entry in self._ledger.others()), size)
            self._count(size)
        self._account.check()

    def close(self) -> None:
        super().close()
        with self._ledger.exclusive():
            self._count(0)

    def _count(self, size: int) -> None:
        growth, self._counted = size - self._counted, size
        self._ledger.update(spooled=self._ledger.own.spooled + growth)
        if self._in_memory:
            self._account.spooled += growth

    def _check_session(self, spooled: int) -> None:
        if (limit := self._limits.temp_file_limit) is not None and spooled > limit:
            raise configuration_limit_exceeded(
                f'the spools of this connection exceed "temp_file_limit" ({limit >> 10} kB)',
                hint="Use fewer rows or columns, or ask a superuser to raise that parameter for your role.",
            )

    def _check_server(self, spooled: int, size: int) -> None:
        if (limit := self._limits.spool_mb) and spooled > limit << 20:
            raise configuration_limit_exceeded(
                f'the spools of this server have reached the limit "spool_mb" of {limit} MB',
                detail="The lowest value that any database of the server sets applies to all.",
                hint=_HINT.format("raise that setting"),
            )
        if not limit and size > SMALL_FILE and spooled > self.disk_space()[0] - (size - self.size):
            raise configuration_limit_exceeded(
                f"the spools of this server have reached {spooled >> 20} MB, half of the free space on their disk",
                hint=_HINT.format('change the setting "spool_directory" or "spool_mb"'),
            )
