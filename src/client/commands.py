"""The commands that run, install and examine a server. Each returns the exit status."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .. import __version__
from ..errors import UserError
from ..install import hosts, no_extension
from ..install.diagnostics import Finding
from ..install.dialects import Dialect
from ..install.doctor import check_files, check_server, missing_plpython
from ..install.extension import DEFAULT_SCHEMA, LaunchConfig
from ..install.installation import Installation
from ..install.interpreter import inaccessible_folder, relocation_hint
from .common.connection import chosen_dsn, connect
from .demo import run_demo
from .embedded.server import EmbeddedServer
from .jobs.worker import work
from .session import address

NOT_RUNNING = 3  # As pg_ctl has it.


def demo(arguments: Namespace) -> int:
    server = EmbeddedServer(arguments.dir)
    server.start()
    run_demo(server.cluster)
    print('The server is still running. To try a file of your own, in which the column "label" is to be predicted:\n')
    print(f"    {_command(arguments, 'load', 'my_file.csv', '--table', 'mine')}")
    print(f"    {_command(arguments, 'psql')}")
    print("        SELECT * FROM madlib.fit('my_model', 'mine', 'label');")
    print("        SELECT madlib.predict('my_model', m), * FROM mine m LIMIT 10;")
    print(f"    {_command(arguments, 'report', 'my_model', 'my_model.html')}")
    print(f"\nTo stop it: {_command(arguments, 'server', 'stop')}")
    return 0


def start(arguments: Namespace) -> int:
    server = EmbeddedServer(arguments.dir)
    state = "started" if server.start() else "is already running"
    print(f"The server {state} in {server.directory}\n{server.cluster.dsn}")
    return 0


def stop(arguments: Namespace) -> int:
    server = EmbeddedServer(arguments.dir)
    print("The server stopped" if server.stop() else f"No server is running in {server.directory}")
    return 0


def status(arguments: Namespace) -> int:
    server = EmbeddedServer(arguments.dir)
    if not server.cluster.is_running():
        print(f"No server is running in {server.directory}")
        return NOT_RUNNING
    print(f"The server is running in {server.directory}\n{server.cluster.dsn}")
    return 0


def psql(arguments: Namespace) -> int:
    server = EmbeddedServer(arguments.dir)
    if not server.cluster.is_running():
        server.start()
    command, environment = server.cluster.psql(arguments.rest)
    os.execve(command[0], command, environment)


def worker(arguments: Namespace) -> int:
    work(address(arguments.dsn, arguments.dir))
    return 0


def install(arguments: Namespace) -> int:
    if arguments.no_extension:
        return _install_plain(arguments)
    arguments.schema = DEFAULT_SCHEMA if arguments.schema is None else arguments.schema
    pg_config = arguments.pg_config or "pg_config"
    postgres = Installation.from_pg_config(pg_config)
    for path in postgres.install(arguments.schema):
        print(f"Wrote {path}")
    if not postgres.has_plpython():
        print(replace(missing_plpython(postgres.version, postgres.dialect), level="warning"))
    if folder := inaccessible_folder(LaunchConfig.of()):
        print(Finding("warning", "the server's user may be unable to run this Python", relocation_hint(folder)))
    whole_cluster = postgres.dialect is not Dialect.POSTGRES and not arguments.this_host
    if whole_cluster and not _install_on_hosts(arguments, pg_config):
        return 1
    print(f'\nTo put pgfit into schema "{arguments.schema}" of a database, run there as a superuser:\n')
    print(f"    {postgres.dialect.creation}")
    print(f"\nThen check it with: {_program()} doctor --dsn 'dbname=... user=...'")
    return 0


def _install_plain(arguments: Namespace) -> int:
    if (dsn := chosen_dsn(arguments.dsn)) is None or arguments.pg_config or arguments.this_host:
        raise UserError('"--no-extension" installs into a database', hint='Give "--dsn", and no "--pg-config".')
    with connect(dsn) as cursor:
        schema, before = no_extension.install(cursor, arguments.schema)
        place = f'schema "{schema}" of database "{cursor.connection.info.dbname}"'
    print(
        f"Upgraded pgfit {before} to {__version__} in {place}"
        if before
        else f"Installed pgfit {__version__} in {place}"
    )
    print(f"\nThe Python client works there now. For {schema}.submit, keep this running as each role that submits:\n")
    print(f"    {_program()} worker --dsn ...")
    return 0


def _install_on_hosts(arguments: Namespace, pg_config: str) -> bool:
    """Returns False if a host was tried and failed."""
    command = hosts.install_command(os.path.abspath(shutil.which(pg_config) or pg_config), arguments.schema)
    if (dsn := chosen_dsn(arguments.dsn)) is None:
        hint = f'Give "--dsn" to reach them by ssh, or run on each host in gp_segment_configuration: {command}'
        print(Finding("warning", "this is Greenplum, and its other hosts need pgfit too", hint))
        return True
    with connect(dsn) as cursor:
        others = hosts.other_hosts(cursor)
    if not others:
        print(Finding("ok", "the cluster has no other host"))
    return _print(hosts.install_on(others, command))


def doctor(arguments: Namespace) -> int:
    return 0 if _print(_findings(arguments)) else 1


def _print(findings: Iterator[Finding]) -> bool:
    """Returns False if any is a problem."""
    problems = 0
    for finding in findings:
        print(finding, flush=True)
        problems += finding.level == "problem"
    return not problems


def _findings(arguments: Namespace) -> Iterator[Finding]:
    if arguments.pg_config:
        yield from check_files(Installation.from_pg_config(arguments.pg_config))
        return
    dsn = None if arguments.dir else chosen_dsn(arguments.dsn)
    if dsn is None:
        server = EmbeddedServer(arguments.dir)
        if not server.cluster.is_running():
            start_it = _command(arguments, "server", "start")
            hint = f'Run "{start_it}", or name another server with "--dsn" or "--pg-config".'
            yield Finding("problem", f"no embedded server is running in {server.directory}", hint)
            return
        dsn = server.cluster.dsn
    try:
        with connect(dsn) as cursor:
            yield from check_server(cursor)
    except UserError as error:
        yield Finding("problem", error.message, error.hint or 'Check that the server runs and that "--dsn" names it.')


def _command(arguments: Namespace, *words: str) -> str:
    """Returns a command for the same embedded server, ready to be pasted."""
    return f"{_program()} {shlex.join([*words, *(['--dir', str(arguments.dir)] if arguments.dir else [])])}"


def _program() -> str:
    path = Path(sys.argv[0]).absolute()
    if path.name == "__main__.py":
        return shlex.join([sys.executable, "-m", str(__package__)])
    if shutil.which("pgfit") == str(path):
        return "pgfit"
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.parent.parent.parent == Path.cwd() else path))
