import numpy as np
import pytest

from support import encoders
from support.media import bar, image_file, review


@pytest.fixture(scope="session")
def toy(server, tmp_path_factory):
    encoders.pull(server.dsn_of(), encoders.bert(tmp_path_factory.mktemp("toy")), "toy")
    return "toy"


@pytest.fixture(scope="session")
def toy_eye(server, tmp_path_factory):
    encoders.pull(server.dsn_of(), encoders.resnet(tmp_path_factory.mktemp("toy_eye")), "toy_eye")
    return "toy_eye"


@pytest.fixture(scope="session")
def stays(analyst):
    """Every role may read them."""
    random = np.random.default_rng(0)
    bodies = [None if i % 50 == 0 else review(random, i % 2) for i in range(1, 301)]
    files = [image_file(bar(random, i % 2)) for i in range(1, 301)]
    analyst.run("CREATE TABLE encoded_stays (id serial PRIMARY KEY, body text, photo bytea, nights int, liked bool)")
    analyst.run(
        "INSERT INTO encoded_stays (body, photo, nights, liked) SELECT body, photo, i %% 7, i %% 2 = 1 "
        "FROM unnest(%s, %s) WITH ORDINALITY AS given (body, photo, i)",
        bodies,
        files,
    )
    analyst.run("GRANT USAGE ON SCHEMA analyst TO PUBLIC; GRANT SELECT ON encoded_stays TO PUBLIC")
    return "analyst.encoded_stays"
