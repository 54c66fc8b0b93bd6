"""The embedded server's programs: PostgreSQL, PL/Python and pgvector from conda-forge, cached per user."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from ...errors import UserError, shorten

# 18 is the first release that finds extensions outside its own folder, which lets servers share one download.
MAJOR_VERSION = 18
_PACKAGES = [f"postgresql-plpython {MAJOR_VERSION}.*", "pgvector"]


def prefix() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.absolute() / "pgfit" / f"postgresql-{MAJOR_VERSION}"


def ensure_downloaded() -> None:
    """Downloads the programs unless an earlier download came to its end."""
    target = prefix()
    complete = target / ".complete"
    if complete.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.parent / "download.lock"):
        if complete.exists():
            return
        scratch = target.parent / "download"
        for leftover in (target, scratch):
            shutil.rmtree(leftover, ignore_errors=True)
        print(f"Downloading PostgreSQL {MAJOR_VERSION} from conda-forge into {target}", file=sys.stderr)
        try:
            asyncio.run(_download(target, scratch))
        except Exception as error:  # rattler's exceptions share no base class.
            first_cause = str(error).rpartition("Caused by:")[2]
            raise UserError(
                f"could not download PostgreSQL from conda-forge: {shorten(first_cause, 200)}",
                hint='Check the network and the free disk space, or use your own server with "pgfit install".',
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        complete.touch()


async def _download(target: Path, scratch: Path) -> None:
    import rattler  # Slow to import, and needed only once.
    from rattler.install import InstallerReporter

    client = rattler.Client.default_client()
    records = await rattler.solve(
        ["conda-forge"],
        _PACKAGES,
        gateway=rattler.Gateway(cache_dir=scratch / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with tqdm(total=sum(record.size or 0 for record in records), unit="B", unit_scale=True, desc="PostgreSQL") as bar:

        class Progress(InstallerReporter):
            def __init__(self) -> None:
                self.received: dict[int, int] = {}

            # Each start returns the token that rattler passes to the calls that follow it.
            def on_populate_cache_start(self, operation: int, package_name: str) -> int:
                return operation

            def on_download_start(self, cache_entry: int) -> int:
                return cache_entry

            def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
                self.received[download_idx] = progress
                bar.update(sum(list(self.received.values())) - bar.n)

        progress = Progress()  # type: ignore[abstract]  # The other methods do nothing, by design.
        await rattler.install(
            records, target, cache_dir=scratch / "packages", client=client, show_progress=False, reporter=progress
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
