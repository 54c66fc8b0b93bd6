"""Answers the coordinator's remote procedure calls in a child process."""

import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ...errors import UserError

Explain = Callable[[Exception], UserError]


def answer(service: object, explain: Explain, method: str, arguments: Sequence[Any]) -> tuple[Any, UserError | None]:
    try:
        return getattr(service, method)(*arguments), None
    except Exception as error:
        return None, explain(error)


def serve(descriptor: int, service: object, explain: Explain) -> NoReturn:
    """Answers requests until the parent's end of the socket closes."""
    parent = Connection(descriptor)
    while True:
        try:
            method, arguments = parent.recv()
        except (EOFError, ConnectionError):
            # Shutting TensorFlow down in order takes a second and achieves nothing.
            os._exit(0)
        parent.send(answer(service, explain, method, arguments))
