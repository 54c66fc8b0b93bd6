"""The command `pgfit load`."""

from argparse import Namespace

from ..ports.postgres.bridge.names import TableName
from .common.connection import connect
from .common.progress import say
from .loading import files, tables
from .loading.inference import Conventions
from .loading.records import Layout
from .session import address

_SHOWN_COLUMNS = 40


def load(arguments: Namespace) -> int:
    table = TableName.parse(arguments.table) if arguments.table else files.table_for(arguments.files[0])
    layout = Layout(**{name: getattr(arguments, name) for name in Layout.__annotations__})
    conventions = Conventions(**{name: getattr(arguments, name) for name in Conventions.__annotations__})
    with connect(address(arguments.dsn, arguments.dir)) as cursor:
        existing = tables.find(cursor, table, arguments.if_exists)
        kept = existing.columns if existing and tables.is_kept(existing, arguments.if_exists) else {}
        is_text = {name: column.category in "SE" for name, column in kept.items()}
        with files.opened(arguments.files, layout, conventions, arguments.arrays, is_text, say) as content:
            count = tables.write(cursor, table, content, arguments.if_exists, progress=None)
        stored = tables.find(cursor, table, "append")
    print(f"Loaded {count} row{'s' * (count != 1)} into {arguments.table or table.name}")
    width = max(map(len, content.columns))
    for name, type in list(content.columns.items())[:_SHOWN_COLUMNS]:
        print(f"    {name:{width}}  {stored.columns[name].type if kept and stored else type}")
    if len(content.columns) > _SHOWN_COLUMNS:
        print(f"    and {len(content.columns) - _SHOWN_COLUMNS} more columns")
    return 0
