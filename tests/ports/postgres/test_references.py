"""How a reference to a version is split into a model's name and a number."""

import random
import re

from pgfit.ports.postgres.bridge.relay import split_reference


def test_a_reference_has_a_number_exactly_where_sql_finds_one():
    draw, in_sql = random.Random(0), re.compile(r"(.*)@([0-9]{1,9})", re.DOTALL)
    pieces = ["@", "@", "7", "0", "1234", "churn", " ", "\n", "-", "²", "٣"]

    for _ in range(5000):
        text = "".join(draw.choices(pieces, k=draw.randrange(6)))
        assert split_reference(text) == (found.groups() if (found := in_sql.fullmatch(text)) else None), text
