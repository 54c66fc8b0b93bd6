"""The command `pgfit load`."""

from argparse import Namespace

from ..ports.postgres.bridge import TableName
from .common.connection import connect
from .loading import files, tables
from .loading.inference import ValueOptions
from .loading.records import FileLayout
from .session import address

_SHOWN_COLUMNS = 40


def load(arguments: Namespace) -> int:
    table = TableName.parse(arguments.table) if arguments.table else files.table_for(arguments.files[0])
    layout = FileLayout(**{name: getattr(arguments, name) for name in FileLayout.__annotations__})
    options = ValueOptions(**{name: getattr(arguments, name) for name in ValueOptions.__annotations__})
    with connect(address(arguments.dsn, arguments.dir)) as cursor:
        existing = tables.find(cursor, table, arguments.if_exists)
        reused = existing.columns if existing and tables.is_reused(existing, arguments.if_exists) else {}
        is_text = {name: column.category in "SE" for name, column in reused.items()}
        with files.opened(arguments.files, layout, options, arguments.arrays, is_text) as content:
            count = tables.write(cursor, table, content, arguments.if_exists, progress=None)
        stored = tables.find(cursor, table, "append")
    print(f"Loaded {count} row{'s' * (count != 1)} into {arguments.table or table.name}")
    width = max(map(len, content.columns))
    for name, type in list(content.columns.items())[:_SHOWN_COLUMNS]:
        print(f"    {name:{width}}  {stored.columns[name].type if reused and stored else type}")
    if len(content.columns) > _SHOWN_COLUMNS:
        print(f"    and {len(content.columns) - _SHOWN_COLUMNS} more columns")
    return 0
