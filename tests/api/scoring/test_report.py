import base64
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from support.sql import evaluate, fit, refused, workers

HOSTILE = ("<script>alert(1)</script>", "$x^$", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}", "猫 &amp;")


class Page(HTMLParser):
    """`tables` has the texts of the cells, row by row, of each section."""

    def __init__(self, client, model, source=None):
        super().__init__()
        self.tags, self.images, self.tables, self.text, self._cell = set(), [], {}, "", False
        self.html = client.value("SELECT madlib.report(%s, %s)", model, source)
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "section":
            self._rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "img":
            self.images.append(dict(attributes)["src"])
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._cell = True
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell &= tag not in ("td", "th")

    def handle_data(self, text):
        self.text += text
        if self._cell:
            self._rows[-1][-1] += text


def test_a_report_shows_what_the_functions_give(analyst, dear):
    page = Page(analyst, dear, "houses")

    metrics = {name: cells for name, *cells in page.tables["metrics"]}
    guessing = analyst.value("SELECT avg(dear::int)::float8 FROM houses")
    assert metrics["accuracy"] == [f"{evaluate(analyst, dear, 'houses')['accuracy']:.4g}", f"{guessing:.4g}"]
    labels, *matrix = page.tables["confusion"]
    cells = [(row[0], labels[i], int(row[i])) for row in matrix for i in (1, 2) if row[i] != "0"]
    assert cells == analyst.rows("SELECT * FROM madlib.confusion_matrix('dear', 'houses')")
    ranked = analyst.rows("SELECT feature FROM madlib.explain('dear', 'houses')")
    assert [(row[0],) for row in page.tables["importance"]] == ranked
    assert dict(page.tables["columns"])["place"] == "category of 2 values, one-hot"
    assert {"learning", "roc"} <= page.tables.keys()
    for image in page.images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_without_a_source_a_grantee_gets_the_findings_of_the_fit(server, analyst, fit_houses):
    first = fit_houses("reported", "price")["metrics"]
    fit_houses("reported", "price", epochs=1)

    with server.connect("stranger") as stranger:
        stranger.run("SET default_transaction_read_only = on")
        with refused("42501", "permission denied"):
            Page(stranger, "reported")
        analyst.run("SELECT madlib.grant_model('reported', 'stranger', 'read')")
        page = Page(stranger, "reported@1")
        assert workers(stranger) == []
    analyst.run("SELECT madlib.drop_model('reported')")

    shown = f"{first['rmse']:.4g} ± {first['rmse_se']:.4g}"
    assert ["rmse", shown, f"{first['baseline_rmse']:.4g}"] in page.tables["metrics"]
    assert [row[0] for row in page.tables["importance"][:2]] == ["size", "place"]
    assert [row[0] for row in page.tables["versions"][1:]] == ["2, deployed", "1"]
    assert {"learning", "residuals"} <= page.tables.keys()


def test_a_version_without_a_profile_is_explained_against_nulls(admin, analyst, fit_houses):
    fit_houses("bare", "price", seed=7)
    admin.run(
        "DELETE FROM pgfit_models.parts WHERE name = 'profile' "
        "AND model_id = (SELECT id FROM pgfit_models.models WHERE name = 'bare')"
    )

    found, expected = analyst.rows(
        "SELECT (SELECT sum(contribution) FROM madlib.explain_row('bare', h)), "
        "madlib.predict_value('bare', h) - madlib.predict_value('bare', '{}') FROM houses h WHERE id = 1"
    )[0]

    assert found == pytest.approx(expected)
    assert "a row of NULLs" in analyst.notices[-1]
    assert "Give the report a source" in Page(analyst, "bare").text
    deviation = analyst.value("SELECT stddev_pop(price) FROM houses")
    assert Page(analyst, "bare", "houses").tables["metrics"][1][::2] == ["rmse", f"{deviation:.4g}"]


def test_the_trials_of_a_tuned_version_come_best_first(analyst, houses):
    analyst.run(
        "SELECT madlib.tune('searched', 'houses', 'dear', %s, 'grid', features => '{size, place}', options => %s)",
        '{"widths": [[4]], "learning_rate": [0.001, 0.03]}',
        '{"segments": 1, "epochs": 2}',
    )

    shown = Page(analyst, "searched").tables["trials"][1:]

    trials = analyst.rows("SELECT trial::text, value FROM madlib.trials WHERE model = 'searched' ORDER BY value")
    assert len(trials) >= 2
    assert [row[:2] for row in shown] == [[trial, f"{value:.4g}"] for trial, value in trials]


@pytest.mark.slow
def test_names_stay_text_and_hundreds_of_classes_and_columns_stay_small(analyst):
    columns = ", ".join(f"hashint4(i * {n + 2}) AS x{n}" for n in range(200))
    label = "coalesce((%s::text[])[i %% 10 + 1], 'class ' || i %% 599)"
    analyst.run(
        f'CREATE TABLE "<b>" AS SELECT {label} AS "<script>", i %% 10 AS "<iframe>", {columns} '
        "FROM generate_series(1, 2400) i",
        list(HOSTILE),
    )
    fit(analyst, "</title><script>", '"<b>"', "<script>", architecture="[]", options={"epochs": 1})

    page = Page(analyst, "</title><script>")

    assert page.tags.isdisjoint({"script", "iframe", "link"})
    assert all(image.startswith("data:") for image in page.images)
    labels, *matrix = page.tables["confusion"]
    assert set(HOSTILE) < set(labels)
    assert len(matrix) == 21
    rows = analyst.value("SELECT validation_rows FROM madlib.model_versions WHERE target = '<script>'")
    assert sum(int(cell) for row in matrix for cell in row[1:]) == rows
    assert "<iframe>" in dict(page.tables["columns"])
    assert len(page.tables["importance"]) == 201
    assert len(page.html) < 300_000


def test_plotting_reads_no_settings_and_leaves_no_files(tmp_path):
    settings = tmp_path / ".config" / "matplotlib" / "matplotlibrc"
    settings.parent.mkdir(parents=True)
    settings.write_text("text.usetex: True\nno such key: 1")
    before = set(tmp_path.rglob("*"))
    script = "from pgfit.modules.report import figures; print(figures.residuals([(0, 0, 1)]))"
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}

    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)

    assert (result.stdout[:14], result.stderr) == ("data:image/svg", "")
    assert set(tmp_path.rglob("*")) == before


def test_a_report_has_the_thresholds_and_sets_drifted_columns_beside_those_of_the_fit(analyst, dear):
    source = "(SELECT size, noise, colour, CASE WHEN mod(id, 2) = 0 THEN 'moon' ELSE 'sea' END AS place FROM houses)"
    query = "SELECT precision, recall FROM madlib.thresholds('dear', 'houses') WHERE threshold = 0.5"

    measured, unlabelled = Page(analyst, dear, "houses"), Page(analyst, dear, source)

    thresholds = {row[0]: row[2:4] for row in measured.tables["thresholds"]}
    assert thresholds["0.5"] == [f"{share:.0%}" for share in analyst.rows(query)[0]]
    assert "Nothing has drifted" in measured.text
    assert {"calibration", "lift", "thresholds"} <= unlabelled.tables.keys()
    places = {label: shares for label, *shares in unlabelled.tables["drift"]}
    assert (places["town"][1], places["sea"][1], places["unknown values"]) == ("0%", "50%", ["0%", "50%"])
