from subprocess import CompletedProcess

import pytest

from pgfit.client.cli import main


@pytest.fixture(scope="session")
def dsn(server):
    return server.dsn.replace("//postgres@", "//analyst@")


@pytest.fixture
def command(dsn, capsys):
    """Runs the command line in this process, as the analyst."""

    def run(*words):
        capsys.readouterr()
        status = main([*map(str, words), *([] if "--dsn" in words else ["--dsn", dsn])])
        return CompletedProcess(words, status, *capsys.readouterr())

    return run
