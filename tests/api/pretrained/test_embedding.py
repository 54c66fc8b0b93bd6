import numpy as np
import pytest

from support import encoders
from support.commands import complaint_of, output_of, pgfit
from support.media import image_file
from support.sql import columns, descendants, fit, predict_table, refused, workers


def embed(client, *arguments):
    return np.array(client.value(f"SELECT madlib.embed({', '.join(['%s'] * len(arguments))})", *arguments))


def test_real_encoder_gives_its_own_librarys_vectors_and_knows_synonyms(server, analyst):
    revision = encoders.real_encoder().facts.options["revision"]
    output = output_of(pgfit("pull", encoders.MINILM, "--model", "minilm", "--dsn", server.dsn_of()))
    assert 'Stored version 1 of encoder "minilm"' in output
    row = analyst.one("SELECT task, source, options FROM madlib.model_versions WHERE model = 'minilm'")
    assert (row["task"], row["source"], row["options"]["license"]) == ("embedding", encoders.MINILM, "apache-2.0")
    assert row["options"]["revision"] == revision

    with server.connect() as fresh:
        vector = embed(fresh, "minilm", "The parcel never arrived.")
        assert descendants(fresh)
        assert not workers(fresh)
    with server.connect() as second:
        assert (embed(second, "minilm", "The parcel never arrived.") == vector).all()
        assert (
            sum(own.private_dirty for own in descendants(second)[0].memory_maps() if ".weights" not in own.path) < 50e6
        )
    # As sentence-transformers gives them.
    assert vector[:4] == pytest.approx([0.02231, 0.04912, 0.02248, 0.03123], abs=2e-4)

    good, bad = ["good", "great", "nice", "fine", "lovely", "excellent"], ["bad", "awful", "poor", "nasty", "horrible"]
    rows = [
        (f"the {thing} was {word}", word in good)
        for thing in ("room", "food", "bed", "view", "bar")
        for word in good + bad
    ]
    analyst.run("CREATE TABLE verdicts (body text, liked bool)")
    analyst.run("INSERT INTO verdicts VALUES " + ", ".join(["%s"] * len(rows)), *rows)
    fit(analyst, "verdict", "verdicts", "liked", options={"encoders": {"body": "minilm"}, "split_by": False})
    unseen = ["wonderful", "superb", "terrible", "dreadful"]
    found = analyst.rows("SELECT madlib.predict('verdict', 'the room was ' || word) FROM unnest(%s) word", unseen)
    assert [label for (label,) in found] == ["true", "true", "false", "false"]
    analyst.run("SELECT madlib.drop_model('verdict'), madlib.drop_model('minilm')")


@pytest.mark.parametrize("text", ['{"a": "dirty"}', '"lovely"', '["room"]', "", "null"])
def test_a_text_is_never_taken_for_json(analyst, toy, text):
    analyst.run("CREATE TEMP TABLE one_text AS SELECT %s::text AS body", text)
    predict_table(analyst, toy, "one_text", "pg_temp.one_vector")
    stored = analyst.value("SELECT embedding::real[] FROM one_vector")
    analyst.run("DROP TABLE one_text, one_vector")
    assert embed(analyst, toy, text) == pytest.approx(stored, abs=1e-6)


def test_table_gets_each_rows_vector_and_null_for_null(analyst, toy, stays):
    assert predict_table(analyst, toy, stays, "stay_vectors") == 300
    assert predict_table(analyst, toy, stays, "stay_vectors", if_exists="replace") == 300
    assert [name for name, _ in columns(analyst, "stay_vectors")] == ["id", "embedding"]
    query = f"SELECT embedding::real[], madlib.embed('toy', body) FROM stay_vectors JOIN {stays} USING (id)"
    pairs = analyst.rows(query)
    assert sum(pair == (None, None) for pair in pairs) == 6
    assert all(np.allclose(*pair, atol=1e-6) for pair in pairs if pair != (None, None))


def test_update_fills_a_vector_column_and_counts_the_cut_texts(server, admin, toy, tmp_path):
    if not admin.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server has no pgvector")
    with server.connect(server.superuser) as owner:
        owner.run("BEGIN; CREATE EXTENSION IF NOT EXISTS vector; SET LOCAL ROLE analyst")
        owner.run("CREATE TABLE notes (id int PRIMARY KEY, body text, meaning vector(16), small vector(3)[])")
        owner.run(
            "INSERT INTO notes VALUES (1, 'dirty'), (2, repeat('room ', 99)), (3, repeat('room ', 99)), (4, NULL)"
        )
        assert predict_table(owner, toy, "notes", "notes", if_exists="update") == 4
        assert 'writing the vectors into column "meaning"' in owner.notices
        assert "cut 2 long texts to the first 24 tokens" in owner.notices
        nearest = "SELECT id FROM notes ORDER BY meaning <=> madlib.embed('toy', 'Dirty')::vector(16), id"
        assert owner.rows(nearest) == [(1,), (2,), (3,), (4,)]
        predict_table(owner, toy, "notes", "note_vectors")
        assert columns(owner, "note_vectors") == [("id", "integer"), ("embedding", "vector(16)")]
        owner.run("ALTER TABLE notes ADD embedding vector(3)")
        with refused("42804", "vectors of 16 numbers"):
            predict_table(owner, toy, "notes", "notes", if_exists="update")
        owner.run("ROLLBACK")


def test_long_text_is_cut_with_a_notice(analyst, toy):
    assert embed(analyst, toy, "room " * 100_000) == pytest.approx(embed(analyst, toy, "room " * 22))
    assert analyst.notices == ["cut 1 long text to the first 24 tokens"]


def test_prefixes_are_added_once(server, analyst, toy, tmp_path):
    encoders.pull(server.dsn_of(), encoders.bert(tmp_path / "e5-small"), "toy_e5")
    query, passage = embed(analyst, toy, "query: room"), embed(analyst, toy, "passage: room")
    assert embed(analyst, "toy_e5", "room") == pytest.approx(query)
    assert embed(analyst, "toy_e5", "room", "passage") == pytest.approx(passage)
    assert embed(analyst, "toy_e5", "passage: room") == pytest.approx(passage)
    assert embed(analyst, toy, "room", "passage") == pytest.approx(embed(analyst, "toy_e5", "room", "none"))
    predict_table(analyst, "toy_e5", "(SELECT 'room'::text AS body)", "passages", prefix="passage")
    assert analyst.value("SELECT embedding::real[] FROM passages") == pytest.approx(passage, abs=1e-6)
    with refused("22023", 'Perhaps you meant "passage"'):
        embed(analyst, "toy_e5", "room", "pasage")


def test_image_is_a_file_or_an_array(analyst, toy_eye, stays):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 14))
    vector = embed(analyst, toy_eye, image_file(pixels))
    assert embed(analyst, toy_eye, pixels.tolist()) == pytest.approx(vector)
    assert embed(analyst, toy_eye, (pixels / 255).tolist()) == pytest.approx(vector)
    assert predict_table(analyst, toy_eye, stays, "photo_vectors") == 300
    with refused("22000", "cannot be decoded"):
        embed(analyst, toy_eye, b"no image")
    with refused("22003", "no pixels"):
        embed(analyst, toy_eye, (pixels - 100).tolist())


def test_score_allows_embedding_but_not_fitting(analyst, stranger, toy, stays):
    with refused("42501", "permission denied"):
        embed(stranger, toy, "room")
    analyst.run("SELECT madlib.grant_model('toy', 'stranger')")
    assert embed(stranger, toy, "room") == pytest.approx(embed(analyst, toy, "room"))
    with refused("42501", "privilege 'read'"):
        fit(stranger, "borrowed", stays, "liked", options={"encoders": {"body": toy}})
    analyst.run("SELECT madlib.revoke_model('toy', 'stranger')")
    with refused("42501", "permission denied"):
        embed(stranger, toy, "room")


def test_wrong_uses_are_refused(analyst, toy, stays):
    for query in ("madlib.predict('toy', 'room')", f"madlib.evaluate('toy', '{stays}')", "madlib.report('toy')"):
        with refused("42809", "predicts nothing"):
            analyst.run(f"SELECT {query}")
    with refused("42809", "predicts nothing"):
        analyst.run("SELECT madlib.predict_rows('toy', %s)", stays)
    with refused("22023", "several columns"):
        predict_table(analyst, toy, f"(SELECT body, body AS title FROM {stays})", "never")
    with refused("42804", "reads texts"):
        predict_table(analyst, toy, stays, "never", column="nights")
    with refused("42703", "ADD"):
        predict_table(analyst, toy, stays, stays, if_exists="update")
    with refused("42701", "come from it"):
        predict_table(analyst, toy, stays, stays, if_exists="update", into="body")


def test_failed_download_stores_nothing(server, analyst, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = pgfit("pull", encoders.MINILM, "--model", "unreached", "--dsn", server.dsn_of())
    assert "could not download" in complaint_of(done)
    assert not analyst.rows("SELECT 1 FROM madlib.models WHERE model = 'unreached'")
