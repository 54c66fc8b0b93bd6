"""Runs the psql examples as a user would, but in one session, so that they share a worker."""

from pathlib import Path

import pytest

from pgfit.client.demo import load_penguins
from support.commands import ROOT, output_of, run

pytestmark = pytest.mark.slow

FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture(scope="module")
def reader(server, admin):
    """A role with a schema of its own, once it has run the scripts."""
    admin.run("CREATE ROLE reader LOGIN; CREATE SCHEMA AUTHORIZATION reader")
    load_penguins(dsn := server.dsn.replace("//postgres@", "//reader@"))
    as_in_the_demo = (
        "SELECT madlib.fit('penguins', 'penguins', 'species', architecture => '[]', fit_params => 'epochs=40')"
    )
    names = ["table", "text", "madlib", "trigger_and_view", *["images"] * FASHION.exists()]
    scripts = [f"--file={ROOT}/examples/{name}.sql" for name in names]
    sizes = ["-vON_ERROR_STOP=1", "-vrows=800", "-vepochs=3"]
    output_of(run(server.bindir / "psql", "-X", dsn, *sizes, "-c", as_in_the_demo, *scripts))
    with server.connect("reader") as client:
        yield client


def metrics(client, model):
    return client.value("SELECT metrics FROM madlib.models WHERE model = %s", model)


def test_the_table_example_predicts_the_masses_of_a_later_year(reader):
    assert reader.value("SELECT corr(body_mass_g, prediction) FROM penguin_masses") > 0.88


def test_the_text_example_beats_guessing(reader):
    found = metrics(reader, "result of a function")

    assert found["accuracy"] > found["baseline_accuracy"] + 0.1


def test_the_image_example_tells_garments_apart(reader):
    if not FASHION.exists():
        pytest.skip("Debian's package dataset-fashion-mnist is not installed")

    assert metrics(reader, "garments")["accuracy"] > 0.5


def test_the_madlib_example_gives_one_answer_under_both_names(reader):
    query = """SELECT avg((class_value = species)::int), bool_and(class_value = madlib.predict('birds', b))
        FROM birds b JOIN birds_predicted USING (id)"""

    ((accuracy, same),) = reader.rows(query)

    assert accuracy > 0.9
    assert same


def test_the_trigger_and_the_view_score_new_rows(reader):
    query = "SELECT guessed_species, chance > 0.5 FROM sightings JOIN gentoo_chances USING (id) ORDER BY id"

    assert reader.rows(query) == [("Gentoo", True), ("Adelie", False)]
