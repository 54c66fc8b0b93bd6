"""How often the first of `predict_table`'s reasons is among the first two of `explain_row`, with the default model."""

from collections.abc import Iterator

import pgfit

from .harness import Bench
from .public_tables import PublicTable

_FITTED, _EXPLAINED = 2000, 100
_TABLES = (
    PublicTable("ISLR", "Default", "default", "classification"),
    PublicTable("carData", "Chile", "vote", "classification"),
    PublicTable("modeldata", "wa_churn", "churn", "classification"),
    PublicTable("modeldata", "lending_club", "Class", "classification"),
    PublicTable("modeldata", "ames", "Sale_Price", "regression"),
)
_AGREEING = """
    SELECT avg((reasons->0->>'feature' IN (SELECT feature FROM madlib.explain_row(%s, e) LIMIT 2))::int) AS share
    FROM explained e JOIN reasoned USING (id)"""


def run(bench: Bench) -> Iterator[str]:
    with pgfit.connect(bench.dsn, progress=False) as db:
        for table in _TABLES:
            frame = table.load()
            db.fit(table.name, frame[:_FITTED], "y", task=table.task)
            db.query("DROP TABLE IF EXISTS explained, reasoned")
            db.load(frame[-_EXPLAINED:].assign(id=range(_EXPLAINED)), "explained")
            db.query(
                """SELECT madlib.predict_table(%s, 'explained', 'reasoned', '{id}', '{"reasons": 3}')""", [table.name]
            )
            share = db.query(_AGREEING, [table.name])["share"].item()
            met = "met" if share >= 0.9 else "MISSED"
            yield f"{table.name}, {frame.shape[1] - 1} columns: {share:.0%} (target 90%: {met})"
