"""Chooses the reader of a file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...errors import UserError, feature_not_supported
from ...ports.postgres.bridge import TableName
from . import duck
from .csv_files import read_csv
from .images import read_images
from .inference import ValueOptions, read_sheet
from .numpy_files import read_arrays
from .records import FileLayout
from .tables import CopyData, plain_name, unique_names

_NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".feather", ".pkl")


def table_for(path: Path) -> TableName:
    name = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return TableName(None, plain_name(name) or "loaded")


@contextmanager
def opened(
    paths: Sequence[Path],
    layout: FileLayout,
    options: ValueOptions,
    arrays: Sequence[str] | None,
    is_text: Mapping[str, bool],
) -> Iterator[CopyData]:
    path, suffix = paths[0], paths[0].suffix.lower()
    if all(path.suffix.lower() in (".npy", ".npz") for path in paths):
        yield read_arrays(paths, arrays)
    elif len(paths) > 1:
        raise UserError("only NumPy's files can be loaded side by side", hint='Add each with "--if-exists append".')
    elif path.is_dir():
        yield read_images(path)
    elif suffix in _NOT_READ:
        raise feature_not_supported(f"cannot load a {suffix} file", hint="Save it as CSV or .xlsx.")
    else:
        with duck.workspace() as space:
            if suffix in (".parquet", ".pq"):
                content = duck.read_parquet(space, path)
                names = unique_names(list(content.columns))
                yield replace(content, columns=dict(zip(names, content.columns.values(), strict=True)))
            elif suffix in (".xlsx", ".xlsm"):
                from . import excel_files

                with excel_files.opened(path, layout, options.decimal or ".") as sheet:
                    content = read_sheet(space, sheet, options, is_text)
                yield content
            else:
                yield read_sheet(space, read_csv(path, layout, options.decimal), options, is_text)
