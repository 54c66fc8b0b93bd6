"""`embed` and `predict_table` for a pretrained encoder. Its vectors are its predictions, so "score" allows them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from ...errors import UserError, shorten, suggest
from ...modules.features.encoding import Encoding
from ...modules.pretrained.backbone import Backbone
from ...modules.pretrained.columns import cut_notice
from ...modules.pretrained.kind import backbone_of
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.embeddings import Embeddings, EmbeddingTable, input_field
from ...ports.postgres.tables.predictions import IfExists
from ...ports.postgres.tables.single_rows import read_values
from ...values import choice, text
from ..common import Call, Reader, arguments, required

_READERS: dict[str, Reader] = {
    "column": text,
    "if_exists": partial(choice, choices=get_args(IfExists)),
    "into": text,
    "prefix": text,
}


@dataclass
class RowEmbedder:
    """An encoder as a connection keeps it, with the count of the texts that `embed` has cut."""

    backbone: Backbone
    encoding: Encoding
    cut: int = 0

    def embed(self, call: Call, input: str, is_row: bool, prefix: str | None) -> list[float] | None:
        """A text is never taken for JSON, whatever it looks like. The notices come at 1, 10, 100, ... cut texts."""
        format = self.backbone.design.text
        if format and input.startswith('"'):
            value = json.loads(input)
        elif (value := read_values(call.db, self.encoding, input, is_row=is_row)[0]) is None:
            return None
        (vector,), (cut,) = self.backbone.embed([value], _prefix(self.backbone, prefix))
        self.cut += int(cut)
        if format and cut and str(self.cut).rstrip("0") == "1":
            call.db.say(cut_notice(self.cut, format.length) + " so far" * (self.cut > 1))
        return list(vector.tolist())


def row_embedder(call: Call, digest: str, find: Callable[[], versions.StoredVersion]) -> RowEmbedder:
    def load() -> RowEmbedder:
        call.check_memory()
        version = versions.load_for_scoring(call.db, find(), networks=True)
        return RowEmbedder(backbone_of(version), version.encoding)

    return call.kept((digest, "encoder"), load)


def predict_table(
    call: Call,
    stored: versions.StoredVersion,
    *,
    source: str | None,
    output: str | None,
    keep: list[str] | None,
    options: Any,
) -> int:
    db, chosen = call.db, arguments.options(options, _READERS)
    rows, output = relations.resolve(db, required("source", source)), required("output", output)
    backbone = row_embedder(call, stored.digest, lambda: stored).backbone
    scorer = Embeddings(
        backbone, input_field(rows, backbone, chosen.get("column")), _prefix(backbone, chosen.get("prefix"))
    )
    if_exists = chosen.get("if_exists", "error")
    table = EmbeddingTable(db, rows, output, arguments.names("keep", keep), if_exists, scorer, chosen.get("into"))
    written = table.write(call.scoring)
    if (format := backbone.design.text) and (cut := sum(count for count, _ in scorer.samples)):
        db.say(cut_notice(cut, format.length))
    return written


def _prefix(backbone: Backbone, name: str | None) -> str | None:
    """Every encoder takes "query" and "passage", so that one statement suits those with prefixes and those without."""
    if name is None:
        return None
    own = dict(backbone.design.text.prefixes) if backbone.design.text else {}
    passage = own.get("passage") or own.get("document", "")
    known = {"query": "", "passage": passage, "document": passage, "none": ""} | own
    if (prefix := known.get(name, known.get(name.strip().lower()))) is None:
        raise UserError(f'the encoder has no prefix "{shorten(name)}"', hint=suggest(name, known))
    return prefix
