"""Turns what Keras and TensorFlow raise, often pages long, into one error."""

import re
import sys

import tensorflow as tf

from .....errors import UserError, external_routine_exception, out_of_memory, shorten

_STACK = re.compile(
    r"""(?x) ^\ *File\ ["<].*,\ line\ .*(\n\ {4}.*)* | \(defined\ at\ [^)\n]*\)
    | (Traceback|defined\ at)\ \(most\ recent\ call\ last\):""",
    re.MULTILINE,
)
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])/[^'"\n:]*/""")
_FOLDERS = re.compile(r"""(?<![\w.)\]}])/+([^\s/:'"]+/)+""")


def reason(error: BaseException) -> str:
    """Returns the sentence that matters. Keras puts it in bold, and TensorFlow after a stack of its own."""
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    if bold := re.findall(r"\x1b\[1m([^\x1b]+)\x1b\[0m", text):
        text = bold[-1]
    elif isinstance(error, tf.errors.OpError):
        text = re.sub(r"(?s)\s*\[\[.*|\[Op:.*|\s*The op is created at:.*", "", text).rpartition("\n\n")[2]
    text = re.sub(r"[\x00-\x20\ud800-\udfff]+", " ", _without_paths(text)).strip()
    return shorten(text, 400).rstrip(".") or type(error).__name__


def _without_paths(text: str) -> str:
    """Removes stack frames, and leaves only the last name of any other path on the server."""
    text = _QUOTED_FOLDERS.sub("", _STACK.sub("", text))
    # These may have blanks in them, which would end a path that is not in quotes.
    for folder in sorted({*sys.path, sys.prefix}, key=len, reverse=True):
        if " " in folder:
            text = text.replace(folder, "/folder")
    return _FOLDERS.sub("", text)


def explain(error: Exception) -> UserError:
    if isinstance(error, UserError):
        return error
    if isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
        return out_of_memory("Keras ran out of memory", hint="Use a smaller batch size or network.")
    return external_routine_exception(
        "Keras could not run the model",
        detail=f"Keras reports: {reason(error)}.",
        hint="Check that the architecture, the loss and the metrics suit the data and each other.",
    )
