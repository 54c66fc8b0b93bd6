"""Chooses the reader of a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...errors import FEATURE_NOT_SUPPORTED, UserError
from ...ports.postgres.bridge.names import TableName
from . import duck
from .arrays import read_arrays
from .delimited import read_csv
from .images import read_images
from .inference import Conventions, read_sheet
from .naming import plain_name, unique_names
from .records import Layout
from .tables import Content

_NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".feather", ".pkl")


def table_for(path: Path) -> TableName:
    name = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return TableName(None, plain_name(name) or "loaded")


@contextmanager
def opened(
    paths: Sequence[Path],
    layout: Layout,
    conventions: Conventions,
    arrays: Sequence[str] | None,
    is_text: Mapping[str, bool],
    say: Callable[[str], None],
) -> Iterator[Content]:
    path, suffix = paths[0], paths[0].suffix.lower()
    if all(path.suffix.lower() in (".npy", ".npz") for path in paths):
        yield read_arrays(paths, arrays)
    elif len(paths) > 1:
        raise UserError("only NumPy's files can be loaded side by side", hint='Add each with "--if-exists append".')
    elif path.is_dir():
        yield read_images(path, say)
    elif suffix in _NOT_READ:
        raise UserError(f"cannot load a {suffix} file", sqlstate=FEATURE_NOT_SUPPORTED, hint="Save it as CSV or .xlsx.")
    else:
        with duck.workspace() as space:
            if suffix in (".parquet", ".pq"):
                content = duck.read_parquet(space, path, say)
                names = unique_names(list(content.columns))
                yield replace(content, columns=dict(zip(names, content.columns.values(), strict=True)))
            elif suffix in (".xlsx", ".xlsm"):
                from . import workbooks

                with workbooks.opened(path, layout, conventions.decimal or ".", say) as sheet:
                    content = read_sheet(space, sheet, conventions, is_text, say)
                yield content
            else:
                yield read_sheet(space, read_csv(path, layout, conventions.decimal, say), conventions, is_text, say)
