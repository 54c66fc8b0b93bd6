import subprocess

import numpy as np
import pandas as pd
import pytest

import pgfit
from pgfit.errors import UserError
from support import encoders
from support.sql import dense, evaluate, fit, predict_table, refused, sequential, train

FEATURES = ["body", "nights"]
HOLDERS = "SELECT count(*) FROM pgfit_models.parts WHERE name = 'encoder/' || %s AND piece = 0"
DIGEST = """SELECT convert_from(data, 'UTF8') FROM pgfit_models.parts p JOIN pgfit_models.models m ON id = model_id
    WHERE m.name = %s AND p.name = 'encoders' LIMIT 1"""


def chances(client, model, stays):
    query = f"SELECT madlib.predict_proba(%s, s) FROM {stays} s WHERE id BETWEEN 45 AND 55 ORDER BY id"
    return [own["true"] for (own,) in client.rows(query, model)]


def frozen_fit(client, model, stays, encoder, architecture=None, **options):
    options = {"encoders": {"body": encoder}, "epochs": 10} | options
    return fit(client, model, stays, "liked", features=FEATURES, architecture=architecture, options=options)


@pytest.fixture(scope="module")
def frozen(analyst, toy, stays):
    frozen_fit(analyst, "frozen_stay", stays, toy)
    return "frozen_stay"


TUNING = {"fine_tune": True, "epochs": 4, "segments": 2, "checkpoint_steps": 12}


@pytest.fixture(scope="module")
def tuned(analyst, toy, stays):
    frozen_fit(analyst, "tuned_stay", stays, toy, **TUNING)
    return "tuned_stay"


@pytest.mark.parametrize("kind", ["frozen", "tuned"])
def test_version_scores_alike_everywhere(request, server, analyst, stays, kind, tmp_path):
    model = request.getfixturevalue(kind)
    assert analyst.value("SELECT scorer FROM madlib.model_versions WHERE model = %s", model) == "onnx"
    assert evaluate(analyst, model, stays)["roc_auc"] > 0.8
    expected = chances(analyst, model, stays)
    predict_table(analyst, model, stays, f"{kind}_scores")
    gap = f"SELECT max(abs(r.probability - s.probability)) FROM madlib.predict_rows(%s, %s) r JOIN {kind}_scores s"
    assert analyst.value(f"{gap} ON id = key::int", model, stays) < 1e-4
    stored = analyst.rows(f"SELECT probability FROM {kind}_scores WHERE id BETWEEN 45 AND 55 ORDER BY id")
    assert np.ravel(stored) == pytest.approx(expected, abs=1e-5)
    frame = pd.DataFrame(analyst.rows(f"SELECT body, nights FROM {stays} WHERE id BETWEEN 45 AND 55 ORDER BY id"))
    with pgfit.connect(server.dsn_of(), progress=False) as db:
        db.export_model(model, file := tmp_path / ("model.keras" if kind == "tuned" else "model.pgfit"))
        with pytest.raises(UserError, match="pretrained encoder"):
            db.export_model(model, tmp_path / "model.onnx")
    exported = pgfit.load_model(file).predict_proba(frame.set_axis(FEATURES, axis=1))
    assert exported["true"].tolist() == pytest.approx(expected, abs=1e-5)
    listed = analyst.rows("SELECT probability FROM madlib.predict_rows(%s, %s) WHERE key::int = 45", model, stays)
    assert listed == [(pytest.approx(expected[0], abs=1e-5),)]
    assert "encoder" in analyst.value("SELECT madlib.report(%s)", model)
    assert analyst.rows("SELECT feature FROM madlib.explain(%s, %s)", model, stays)[0] == ("body",)
    assert not analyst.value("SELECT bool_or(drifted) FROM madlib.drift(%s, %s)", model, stays)


def test_resumed_fine_tuning_ends_as_an_uninterrupted_one(analyst, toy, stays, tuned):
    options = {"encoders": {"body": toy}} | TUNING
    train(analyst, "resumed_stay", stays, "liked", features=FEATURES, options=options | {"max_steps": 12})
    with refused("55000", "encoders"):
        frozen_fit(analyst, "resumed_stay", stays, toy, **TUNING | {"resume": True, "fine_tune": "all"})
    frozen_fit(analyst, "resumed_stay", stays, toy, **TUNING, resume=True)
    assert "resuming from step 12" in analyst.notices
    assert chances(analyst, "resumed_stay@2", stays) == chances(analyst, tuned, stays)
    analyst.run("SELECT madlib.promote_checkpoint('resumed_stay', 24)")
    assert evaluate(analyst, "resumed_stay@3", stays)["roc_auc"] > 0.6


def test_encoder_is_stored_once_and_stays_under_its_users(server, admin, analyst, stranger, stays, tmp_path):
    encoders.pull(server.dsn_of("stranger"), encoders.bert(tmp_path, seed=1), "lent")
    digest = admin.value(DIGEST, "lent")
    stranger.run("SELECT madlib.grant_model('lent', 'analyst', 'read')")
    frozen_fit(analyst, "borrower", stays, "lent", architecture="[]")
    analyst.run("SELECT madlib.set_threshold('borrower', 0.4)")
    fit(analyst, "borrower", stays, "liked", options={"warm_start": True, "epochs": 1, "keep_versions": 2})
    bundle = analyst.value("SELECT madlib.export_model('borrower')")
    analyst.run("SELECT madlib.import_model('borrower_copy', %s)", bundle)
    assert admin.value(HOLDERS, digest) == 1
    expected = chances(analyst, "borrower", stays)

    stranger.run("SELECT madlib.rename_model('lent', 'lent_out'), madlib.revoke_model('lent_out', 'analyst')")
    with refused("2BP01", 'a model of role "analyst"'):
        stranger.run("SELECT madlib.drop_model('lent_out')")
    admin.run("CREATE ROLE borrowers_client LOGIN")
    analyst.run("SELECT madlib.grant_model('borrower', 'borrowers_client')")
    with server.connect("borrowers_client") as client:
        assert chances(client, "borrower", stays) == pytest.approx(expected, abs=1e-6)
        with refused("42501", "permission denied"):
            client.run("SELECT madlib.embed('lent_out', 'room')")

    analyst.run("SELECT madlib.drop_model('borrower'), madlib.drop_model('borrower_copy')")
    stranger.run("SELECT madlib.drop_model('lent_out')")
    assert admin.value(HOLDERS, digest) == 0

    # An export brings its encoder along, which then passes from version to version.
    analyst.run("SELECT madlib.import_model('heir_1', %s), madlib.import_model('heir_2', %s)", bundle, bundle)
    assert admin.value(HOLDERS, digest) == 1
    analyst.run("SELECT madlib.drop_model('heir_1')")
    with server.connect() as fresh:
        assert chances(fresh, "heir_2", stays) == pytest.approx(expected, abs=1e-6)


def test_version_outlives_the_role_that_owned_its_encoder(server, admin, analyst, stays, tmp_path):
    admin.run("CREATE ROLE leaver LOGIN")
    encoders.pull(server.dsn_of("leaver"), encoders.bert(tmp_path, seed=2), "left_behind")
    admin.run("SELECT madlib.grant_model('left_behind', 'analyst', 'read')")
    frozen_fit(analyst, "stayer", stays, "left_behind", architecture="[]")
    expected = chances(analyst, "stayer", stays)
    admin.run("DROP OWNED BY leaver; DROP ROLE leaver")
    encoders.pull(server.dsn_of(), encoders.bert(tmp_path, seed=3), "left_behind")
    with server.connect() as fresh:
        assert chances(fresh, "stayer", stays) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_dump_restores_a_version_with_its_encoder(server, admin, analyst, toy, frozen):
    query = (
        """SELECT madlib.predict_proba('frozen_stay', '{"body": "dirty", "nights": 1}'), madlib.embed('toy', 'room')"""
    )
    dump = [server.bindir / "pg_dump", "--extension=pgfit", "--schema=pgfit_models", server.dsn]
    admin.run("CREATE DATABASE restored_encoders")
    with server.connect(server.superuser, "restored_encoders") as owner:
        owner.run("CREATE EXTENSION pgfit CASCADE")
    restore = [server.bindir / "psql", "-X", server.dsn_of(server.superuser, "restored_encoders")]
    subprocess.run(restore, input=subprocess.check_output(dump), capture_output=True, check=True)
    with server.connect("analyst", "restored_encoders") as restored:
        assert restored.rows(query) == analyst.rows(query)
        with refused("2BP01", "frozen_stay"):
            restored.run("SELECT madlib.drop_model('toy')")
    admin.run("DROP DATABASE restored_encoders WITH (FORCE)")


def test_fit_from_scratch_hints_at_an_encoder(analyst, toy, stays):
    fit(analyst, "scratch_stay", stays, "liked", features=["body"], architecture="[]", options={"epochs": 1})
    assert any('{"encoders": {"body": "' in notice for notice in analyst.notices)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("tuning", [{}, {"fine_tune": "all"}])
def test_images_are_learned_through_an_encoder(analyst, toy_eye, stays, tuning):
    options = {"encoders": {"photo": toy_eye}} | tuning
    fitted = fit(analyst, "photo_stay", stays, "liked", features=["photo"], options=options)
    assert fitted["metrics"]["accuracy"] > 0.8
    assert analyst.value("SELECT bool_and(scorer = 'onnx') FROM madlib.model_versions WHERE model = 'photo_stay'")


@pytest.mark.slow
def test_frozen_vectors_feed_other_networks(analyst, toy, stays):
    named = {"features": ["body"], "options": {"encoders": {"body": toy}, "epochs": 30}}
    for architecture in ("[8]", sequential([16], dense(8, "relu"), dense(1, "sigmoid"))):
        assert fit(analyst, "own_stay", stays, "liked", architecture=architecture, **named)["metrics"]["roc_auc"] > 0.7
    query = "SELECT version FROM madlib.tune('own_stay', %s, 'liked', features => %s, trials => 1, options => %s)"
    assert analyst.value(query, stays, ["body"], '{"encoders": {"body": "toy"}, "epochs": 3}') == 3


@pytest.mark.parametrize(
    ("options", "sqlstate", "fragment"),
    [
        ({"fine_tune": True}, "22023", "needs an encoder"),
        ({"encoders": "toy"}, "22023", "an object"),
        ({"encoders": {"body": "toy"}, "fine_tune": "some"}, "22023", "a number of layers"),
        ({"encoders": {"bdy": "toy"}}, "42703", "bdy"),
        ({"encoders": {"body": "tyo"}}, "42704", "tyo"),
        ({"encoders": {"body": "frozen_stay"}}, "42809", "no pretrained encoder"),
        ({"encoders": {"photo": "toy"}}, "42804", "reads texts"),
        ({"encoders": {"photo": "toy_eye"}}, "22023", "does not learn from"),
        ({"encoders": {"body": "toy"}, "columns": {"body": "category"}}, "22023", "contradict"),
        ({"encoders": {"body": "toy"}, "warm_start": "frozen_stay", "fine_tune": 1}, "22023", "differ"),
    ],
)
def test_wrong_options_are_refused(analyst, stays, frozen, toy_eye, options, sqlstate, fragment):
    with refused(sqlstate, fragment):
        fit(analyst, "never_stay", stays, "liked", features=FEATURES, options=options)
