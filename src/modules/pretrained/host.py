"""What an encoder may use in this process. The coordinator sets it from the settings, and it changes no result."""

from typing import Protocol


class SharedNetworks(Protocol):
    """Where a server's connections find the networks that they map."""

    def find(self, key: str, *, raw: bool = False) -> bytes | None: ...

    def share(self, key: str, data: bytes, *, raw: bool = False) -> bytes: ...


threads = 1
shared: SharedNetworks | None = None
