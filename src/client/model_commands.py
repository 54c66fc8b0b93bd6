"""The commands that move a model into or out of a database. Each returns the exit status."""

import os
from argparse import Namespace
from pathlib import Path

from ..errors import UserError
from .hub import default_name
from .model_files import replacing
from .python import Connection, connect
from .session import address

# TensorFlow would fill the terminal with remarks on the hardware, which reading a file does not use.
os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0", KERAS_BACKEND="tensorflow")


def import_model(arguments: Namespace) -> int:
    name = arguments.model or arguments.file.stem
    labels = _read_labels(arguments.labels_file) if arguments.labels_file else arguments.labels
    named = {key: getattr(arguments, key) for key in ("features", "target", "task", "scale", "offset", "image_size")}
    with _connect(arguments) as db:
        version = db.import_model(name, arguments.file, labels=labels, deploy=not arguments.no_deploy, **named)
    print(f'Stored version {version} of model "{name}"')
    return 0


def pull(arguments: Namespace) -> int:
    name = arguments.model or default_name(arguments.source)
    with _connect(arguments) as db:
        version = db.pull(arguments.source, name, revision=arguments.revision, deploy=not arguments.no_deploy)
    print(f'Stored version {version} of encoder "{name}"')
    return 0


def export_model(arguments: Namespace) -> int:
    with _connect(arguments) as db:
        db.export_model(arguments.model, arguments.file)
    print(f"Wrote {arguments.file}")
    return 0


def report(arguments: Namespace) -> int:
    if arguments.file.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"cannot write a report to {arguments.file.name}", hint='Give a name that ends in ".html".')
    with _connect(arguments) as db, replacing(arguments.file) as temporary:
        temporary.write_text(db.report(arguments.model, arguments.source), encoding="utf-8")
    print(f"Wrote {arguments.file}")
    return 0


def _read_labels(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise UserError(f"{path} is not text in UTF-8", hint="Save it in that encoding.") from None
    return [line.strip() for line in lines if line.strip()]


def _connect(arguments: Namespace) -> Connection:
    return connect(address(arguments.dsn, arguments.dir))
