"""Pretrained encoders, with rows that lie on several segments."""

import numpy as np
import pytest
from psycopg2.extensions import make_dsn

from support import encoders
from support.media import review
from support.sql import evaluate, fit, predict_table, refused

pytestmark = pytest.mark.greenplum


def test_segments_embed_and_learn_through_an_encoder(cluster, analyst, tmp_path):
    encoders.pull(
        make_dsn(analyst.connection.dsn, options=f"-c role={cluster.analyst}"), encoders.bert(tmp_path), "toy"
    )
    random = np.random.default_rng(0)
    bodies = [*(review(random, i % 2) for i in range(1, 299)), "room " * 99, None]
    analyst.run(
        "CREATE TABLE told AS SELECT id, (%s)[id] AS body, id %% 2 = 1 AS liked, NULL::real[] AS embedding "
        "FROM generate_series(1, 300) id DISTRIBUTED BY (id)",
        bodies,
    )
    assert predict_table(analyst, "toy", "told", "told", ["id"], if_exists="update") == 300
    assert "cut 1 long text to the first 24 tokens" in analyst.notices
    assert predict_table(analyst, "toy", "told", "told_vectors", ["id"]) == 300
    assert analyst.value("SELECT count(*) FROM told WHERE embedding = madlib.embed('toy', body)") == 299

    for tuning in ({}, {"fine_tune": True}):
        fit(analyst, "told", "told", "liked", features=["body"], options={"encoders": {"body": "toy"}} | tuning)
        accuracy = analyst.value("SELECT avg((madlib.predict('told', t)::bool = liked)::int)::float8 FROM told t")
        assert accuracy == pytest.approx(evaluate(analyst, "told", "told")["accuracy"])
        assert accuracy > 0.8
    with refused("2BP01", '"told"'):
        analyst.run("SELECT madlib.drop_model('toy')")
    analyst.run("SELECT madlib.drop_model('told')")
    analyst.run("SELECT madlib.drop_model('toy')")
