"""Pretrained encoders in jobs, and in a database with no extension."""

import pytest

from support import encoders
from support.jobs import result, submit
from support.sql import refused


@pytest.mark.slow
def test_jobs_embed_and_learn_and_another_role_scores_on_its_own_host(no_extension, tmp_path, monkeypatch):
    site, analyst = no_extension, no_extension.analyst
    encoders.pull(site.dsn(), encoders.bert(tmp_path / "toy"), "toy")
    source = "(SELECT id, (ARRAY['dirty room', 'lovely staff'])[1 + id % 2] AS body, id % 2 = 1 AS liked "
    source += "FROM generate_series(1, 100) id)"
    options = {"encoders": {"body": "toy"}, "epochs": 20, "split_by": False}
    with site.worker():
        assert result(analyst, submit(analyst, "predict_table", model="toy", source=source, output="embedded")) == 100
        result(
            analyst,
            submit(analyst, "fit", model="told", source=source, target="liked", features=["body"], options=options),
        )
    assert analyst.value("SELECT count(DISTINCT embedding) FROM embedded") == 2
    assert analyst.value("SELECT count(*) FROM pgfit_models.parts WHERE name LIKE 'encoder/%'") == 1
    with refused("2BP01", '"told"'):
        analyst.run("SELECT madlib.drop_model('toy')")

    with site.connect("stranger") as stranger:
        assert not stranger.rows("SELECT 1 FROM madlib._usable_encoders")
        analyst.run("SELECT madlib.grant_model('told', 'stranger', 'read')")
        # A host that has made neither the version nor the encoder.
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        with site.worker("stranger"):
            metrics = result(stranger, submit(stranger, "evaluate", model="told", source=source))
    assert metrics["accuracy"] == 1
    analyst.run("SELECT madlib.drop_model('told')")
    analyst.run("SELECT madlib.drop_model('toy')")
