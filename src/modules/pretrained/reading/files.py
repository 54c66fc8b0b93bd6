"""A repository's files, of which only JSON, the model card and safetensors are ever opened."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from ....errors import UserError, data_error, feature_not_supported, program_limit_exceeded, undefined_object
from ...data import Array
from ...model.checks import reading

WEIGHTS = "model.safetensors"
_MOST_TEXT_BYTES = 64 << 20
_MOST_WEIGHT_BYTES = 4 << 30
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}
_HINTS = {
    WEIGHTS: "pgfit loads no pickle, such as pytorch_model.bin. Save the model as one safetensors file.",
    "tokenizer.json": "Save the model's fast tokenizer beside it, with save_pretrained.",
    "config.json": "Give the folder that save_pretrained has written.",
}


@dataclass(frozen=True)
class Repository:
    """`find` returns the path of a file, after downloading it if need be, or None if there is no such file."""

    name: str
    find: Callable[[str], Path | None]

    def text(self, file: str, *, required: bool = False) -> str | None:
        if (path := self._path(file, _MOST_TEXT_BYTES, required)) is None:
            return None
        data = path.read_bytes()
        with reading(self._shown(file)):
            return data.decode(json.detect_encoding(data), "strict" if file.endswith(".json") else "replace")

    def json(self, file: str, *, required: bool = False, kind: type = dict) -> Any:
        """A file that is absent is empty."""
        text = self.text(file, required=required)
        with reading(self._shown(file)):
            value = kind() if text is None else json.loads(text)
        if not isinstance(value, kind):
            raise data_error(f"{self._shown(file)} is of another format", hint="Save the model again.")
        return value

    def license(self) -> str | None:
        """Returns what the header of the model card says."""
        header = re.match(r"\s*---(.*?)[\r\n]---", self.text("README.md") or "", re.DOTALL)
        lines = "\n".join(header[1].splitlines()) if header else ""
        named = dict(re.findall(r"""(?m)^(license(?:_name)?)\s*:[\s\[-]*["']?(\w[\w .+-]{0,99})(?![\w :])""", lines))
        return (named.get("license_name") or named.get("license") or "").strip() or None

    def tensors(self) -> dict[str, Array]:
        path = self._path(WEIGHTS, _MOST_WEIGHT_BYTES, required=True)
        assert path
        data = path.read_bytes()
        with reading(self._shown(WEIGHTS)):
            found = safetensors.deserialize(data)  # type: ignore[no-untyped-call]
        return {name: _floats(own) for name, own in found if own["dtype"] in (*_FLOATS, "BF16")}

    def unsupported(self, what: str, hint: str = "") -> UserError:
        return feature_not_supported(
            f"{self.name} has {what}, which pgfit does not support",
            hint=hint or "Choose a BERT or a DistilBERT for text, or a ResNet, a ViT or a DINOv2 for images.",
        )

    def _path(self, file: str, most: int, required: bool) -> Path | None:
        path = self.find(file)
        if path is None and required:
            raise undefined_object(f'{self.name} has no file "{file}"', hint=_HINTS.get(file, "Save the model again."))
        if path and path.stat().st_size > most:
            raise program_limit_exceeded(
                f"{self._shown(file)} has more than {most} bytes", hint="Choose a smaller one."
            )
        return path

    def _shown(self, file: str) -> str:
        return f'"{file}" of {self.name}'


def _floats(tensor: dict[str, Any]) -> Array:
    if tensor["dtype"] == "BF16":
        values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
    else:
        values = np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]])
    return np.asarray(values, np.float32).reshape(tuple(map(int, tensor["shape"])))
