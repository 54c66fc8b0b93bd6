import shlex
import sys

import pytest

from pgfit import __version__
from pgfit.client.cli import main
from pgfit.client.parser import build_parser
from support.commands import complaint_of, output_of, run


def printed(capsys, *words):
    with pytest.raises(SystemExit) as exit:
        main(words)
    return exit.value.code, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "word", ["", "demo", "load", "import", "export", "report", "install", "doctor", "server start"]
)
def test_the_examples_in_the_help_are_commands(capsys, word):
    status, text = printed(capsys, *word.split(), "--help")

    examples = [shlex.split(line)[1:] for line in text.partition("examples:")[2].splitlines() if "  pgfit " in line]
    assert status == 0
    assert examples
    for words in examples:
        assert words[0] == "psql" or build_parser().parse_args(words).run


def test_version_and_wrong_usage(capsys):
    assert printed(capsys, "--version") == (0, f"pgfit {__version__}\n")
    status, text = printed(capsys, "load", "a.csv", "--encoding", "hex")
    assert (status, text.count("\n")) == (2, 1)


def test_a_server_that_is_down_and_one_without_the_extension_have_statuses_of_their_own(command, dsn, tmp_path):
    down = command("load", "a.csv", "--dsn", f"host={tmp_path}")
    bare = command("report", "m", tmp_path / "m.html", "--dsn", f"{dsn}&dbname=template1")

    assert (down.returncode, bare.returncode) == (3, 4)
    assert "connection to server" in complaint_of(down)
    assert "CREATE EXTENSION pgfit" in complaint_of(bare)
    assert "No such file" in complaint_of(command("load", tmp_path / "absent.csv"))


def test_importing_pgfit_is_light_and_its_client_needs_no_tensorflow():
    script = "import sys, pgfit; print(*sys.modules); pgfit.connect; print(*sys.modules)"

    bare, client = (set(line.split()) for line in output_of(run(sys.executable, "-c", script)).splitlines())

    assert not bare & {"numpy", "pandas", "psycopg2"}
    assert not client & {"keras", "tensorflow"}
