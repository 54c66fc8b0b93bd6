"""The `pgfit` command: the one line that it prints on failure, and its exit status."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import UserError, connection_failure, undefined_file
from .commands import NOT_RUNNING
from .parser import build_parser

_STATUSES: dict[str, int] = {connection_failure: NOT_RUNNING, undefined_file: 4}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and arguments.run != "commands.psql":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest, status = rest, 1
    # The commands that read files need NumPy and DuckDB, and the others should not wait for those.
    module, function = arguments.run.split(".")
    try:
        return int(getattr(import_module(f".{module}", __package__), function)(arguments))
    except UserError as error:
        advice = " ".join(filter(None, (error.detail, error.hint)))
        message = f"{error.message.rstrip('.')}. {advice}" if advice else error.message
        status = _STATUSES.get(error.sqlstate, 1)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os._exit(141)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print("pgfit:", *message.splitlines(), file=sys.stderr)
    return status
