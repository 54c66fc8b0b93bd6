"""The export script that scores: COPY, encode, `model.predict` in large batches, COPY back. It runs twice."""

import json
import sys
import time

import numpy as np
import psycopg2

from . import exporting, saved

_BATCH_SIZE = 16384


def main(dsn: str, table: str, folder: str, *outputs: str) -> None:
    connection, model, recipe = psycopg2.connect(dsn), saved.network(folder), saved.recipe(folder)
    ends = []
    for output in outputs:
        with connection, connection.cursor() as cursor:
            columns = exporting.export(cursor, table)
            scores = model.predict(exporting.encode(columns, recipe), _BATCH_SIZE, verbose=0)[:, 0].astype(np.float64)
            cursor.execute(
                f"CREATE TABLE {output} "
                "(id int, prediction bool, confidence float8, probability float8, model_version int)"
            )
            results = {
                "id": columns["id"],
                "prediction": scores >= 0.5,
                "confidence": np.maximum(scores, 1 - scores),
                "probability": scores,
                "model_version": np.ones(len(scores), np.int32),
            }
            exporting.copy_back(cursor, output, results)
        ends.append(time.monotonic())
    print(json.dumps(ends))


if __name__ == "__main__":
    main(*sys.argv[1:])
