"""The export script that trains: COPY, encode, `model.fit`. It is spared working out the columns' statistics."""

import json
import sys

import psycopg2

from . import exporting, saved


def main(dsn: str, table: str, folder: str, batch_size: str, epochs: str) -> None:
    columns = exporting.export(psycopg2.connect(dsn).cursor(), table)
    inputs, model = exporting.encode(columns, saved.recipe(folder)), saved.network(folder, trained=False)
    model.compile("adam", "binary_crossentropy")
    history = model.fit(
        inputs, columns["y"], batch_size=int(batch_size), epochs=int(epochs), validation_split=0.2, verbose=0
    )
    model.save(f"{folder}/fitted.keras")
    print(json.dumps(min(history.history["val_loss"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
