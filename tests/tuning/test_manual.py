import re
import subprocess
from pathlib import Path

from pgfit.api.search.studies import READERS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "search.md").read_text()


def test_the_example_measures_planner_settings_against_the_servers_own(server, analyst):
    command = [server.bindir / "psql", "-X", server.dsn.replace("//postgres@", "//analyst@"), "-vON_ERROR_STOP=1"]
    subprocess.run([*command, "-vrows=3000", "-vtrials=12", "-f", ROOT / "examples/planner_settings.sql"], check=True)

    study = analyst.one("SELECT * FROM madlib.studies WHERE study = 'planner settings'")
    assert study["trials"] in range(13, 38)
    assert (study["failed"], study["options"]["valid"]) == (0, '"pg_temp"."can_join"')
    assert 0 < study["best_value"] <= study["baseline_value"]


def test_the_pages_study_runs_and_every_option_is_named(analyst):
    section = PAGE.partition("\n## Studies")[2].partition("\n## ")[0]

    for statement in "".join(re.findall(r"```sql\n(.*?)```", section, re.DOTALL)).split(";\n")[:-1]:
        analyst.run(statement)

    assert analyst.value("SELECT best_config -> 'tile' FROM madlib.studies WHERE study = 'tiles'") == 32
    assert [option for option in READERS if f"`{option}`" not in section] == []
