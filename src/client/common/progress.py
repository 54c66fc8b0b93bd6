"""What the client shows on standard error while it works."""

import sys
import warnings
from typing import Any

# In a notebook without widgets, tqdm warns and then draws the bar as text.
with warnings.catch_warnings(action="ignore"):
    from tqdm.auto import tqdm


def is_shown(enabled: bool | None) -> bool:
    # A notebook's standard error is no terminal.
    return enabled if enabled is not None else "ipykernel" in sys.modules or sys.stderr.isatty()


def progress_bar(enabled: bool | None, **options: Any) -> "tqdm[Any]":
    return tqdm(disable=not is_shown(enabled), leave=False, **options)


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
