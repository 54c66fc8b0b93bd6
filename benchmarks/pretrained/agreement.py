"""The vectors of `embed` beside those of each encoder's own library."""

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from .. import workloads
from ..harness import Bench
from .common import films, pull, reference

_GOAL = 0.9999
# Each with the prefix that its model card asks for.
_OF_TEXTS = {
    "sentence-transformers/all-MiniLM-L6-v2": "",
    "intfloat/e5-small-v2": "query: ",
    "distilbert/distilbert-base-uncased": "",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "",
}
_OF_IMAGES = ("timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small")
_ODD_TEXTS = ["", "  a [SEP] b\n", "Das Paket ist nie angekommen.", "小包は届きませんでした 😀", json.dumps({"a": 1})]


def run(bench: Bench) -> Iterator[str]:
    texts, files = [*_ODD_TEXTS, *films()["body"][:20], " ".join(films("imdb")["body"][:3])], _image_files()
    jobs = [{"name": name, "texts": texts, "prefix": prefix} for name, prefix in _OF_TEXTS.items()]
    jobs += [{"name": name, "images": [base64.b64encode(file).decode() for file in files]} for name in _OF_IMAGES]
    for job, vectors in zip(jobs, reference(jobs), strict=True):
        model, inputs = pull(bench, job["name"]), texts if "texts" in job else files
        with bench.connect() as connection:
            ours = np.array([connection.value("SELECT madlib.embed(%s, %s)", model, input) for input in inputs])
        theirs = np.array(vectors)
        lowest = ((ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min()
        verdict = "met" if lowest >= _GOAL else "MISSED"
        yield f"{job['name']}: the lowest cosine of {len(inputs)} is {lowest:.7f} (target {_GOAL}: {verdict})"


def _image_files() -> list[bytes]:
    """Two photographs as JPEG files, and as PNG files an upright part of one and a small grey image."""
    files = [Path(name).read_bytes() for name in load_sample_images().filenames]
    for pixels in (load_sample_images().images[0][:401, :257], workloads.fashion_mnist("t10k")[0][0]):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return files
