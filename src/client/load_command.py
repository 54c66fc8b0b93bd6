"""The command `pgfit load`."""

from argparse import Namespace

from ..ports.postgres.names import TableName
from .connection import connect
from .loading import files, tables
from .loading.delimited import Conventions
from .loading.records import Layout
from .progress import say
from .session import address

_SHOWN_COLUMNS = 40


def load(arguments: Namespace) -> int:
    table = TableName.parse(arguments.table) if arguments.table else files.table_for(arguments.files[0])
    layout = Layout(**{name: getattr(arguments, name) for name in Layout.__annotations__})
    choices = [choice for choice in (arguments.decimal, arguments.dates) if choice]
    conventions = Conventions(choices=choices, nulls=arguments.null, texts=arguments.text)
    with connect(address(arguments.dsn, arguments.dir)) as cursor:
        tables.find(cursor, table, arguments.if_exists)
        with files.opened(arguments.files, layout, conventions, arguments.arrays, say) as content:
            count = tables.write(cursor, table, content, arguments.if_exists, progress=None)
    print(f"Loaded {count} row{'s' * (count != 1)} into {arguments.table or table.name}")
    width = max(map(len, content.columns))
    for name, type in list(content.columns.items())[:_SHOWN_COLUMNS]:
        print(f"    {name:{width}}  {type}")
    if len(content.columns) > _SHOWN_COLUMNS:
        print(f"    and {len(content.columns) - _SHOWN_COLUMNS} more columns")
    return 0
