import json
import sys
from pathlib import Path

import pytest

from pgfit import __version__
from pgfit.errors import UserError
from pgfit.install.extension import LaunchConfig, control, script, write_extension


def test_script_joins_templates_in_name_order_and_fills_their_marks(tmp_path):
    (tmp_path / "10_b.sql").write_text("AS $$\n    @relay@\n    return '@version@'\n$$;\n")
    (tmp_path / "00_a.sql").write_text("SELECT '@relay@', @extschema@.f();")
    (tmp_path / "notes.txt").write_text("left out")

    assert script(tmp_path).splitlines()[2:] == [
        "SELECT '@relay@', @extschema@.f();",
        "AS $$",
        f'    if "pgfit {__version__}" not in GD: plpy.execute("SELECT @extschema@._start()")',
        f'    relay = GD["pgfit {__version__}"]',
        f"    return '{__version__}'",
        "$$;",
    ]


def test_launch_file_names_this_environment_and_its_relay(tmp_path):
    write_extension(tmp_path, LaunchConfig.of())

    launch = json.loads((tmp_path / "pgfit.json").read_text())
    assert launch["python"] == sys.executable
    assert Path(launch["relay"]).is_file()


@pytest.mark.parametrize("schema", ["", "Madlib", "1a", "a b", "a'", "a\n", "é", "a" * 64, "pg_fit", "pgfit_models"])
def test_unusable_schema_name_is_refused(schema):
    with pytest.raises(UserError, match="schema name"):
        control(schema)


def test_every_name_that_the_server_would_quote_is_refused(admin):
    quoted = admin.rows("SELECT word FROM pg_get_keywords() WHERE quote_ident(word) <> word")

    assert ("user",) in quoted
    for (word,) in quoted:
        with pytest.raises(UserError, match="is reserved"):
            control(word)
