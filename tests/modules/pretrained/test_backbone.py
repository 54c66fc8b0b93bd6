"""Reading repositories, and running their networks on ONNX Runtime and in Keras."""

import json
import pickle
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.numpy

from pgfit.client import hub
from pgfit.errors import UserError
from pgfit.modules.data import StoredImage
from pgfit.modules.data.sources import LocalTable
from pgfit.modules.data.spool import ScratchFile
from pgfit.modules.deep_learning.backend.encoder_layers import EncoderLayers
from pgfit.modules.pretrained import host
from pgfit.modules.pretrained.backbone import Backbone
from pgfit.modules.pretrained.kind import backbone_of
from pgfit.modules.pretrained.memo import MemoTable
from support import encoders
from support.media import image_file

RANDOM = np.random.default_rng(0)
TEXTS = ["", *(" ".join(RANDOM.choice(encoders.WORDS[4:], size)) for size in RANDOM.integers(1, 30, 60))]
IMAGES = [StoredImage(image_file(RANDOM.integers(0, 256, size)), "x") for size in ((9, 30), (40, 25, 3), (1, 900))]


def read(folder):
    return backbone_of(hub.pulled(folder, None, progress=False).version)


def change(folder, name, **values):
    encoders.write(folder, name, json.loads((folder / name).read_text()) | values)


@pytest.mark.parametrize("kind", ["mean_tokens", "cls_token", "max_tokens", "vit", "resnet"])
def test_keras_continues_from_any_layer_to_the_same_vector(tmp_path, kind):
    of_images = kind in ("vit", "resnet")
    backbone = read(getattr(encoders, kind)(tmp_path) if of_images else encoders.bert(tmp_path, pooling=kind))
    values = IMAGES if of_images else TEXTS
    for first in range(3):
        layers, states = EncoderLayers(asdict(backbone.design), first, 1.0), backbone.states(values, first, 24)
        layers.build(states.shape)
        layers.set_weights([backbone.weights[name] for name in backbone.design.network.upper_shapes(first)])
        found = np.asarray(layers(states))
        found = found if of_images else found / np.linalg.norm(found, axis=1, keepdims=True)
        assert found == pytest.approx(backbone.embed(values)[0], abs=1e-4)


def test_vector_depends_on_neither_the_batch_nor_the_threads(tmp_path, monkeypatch):
    backbone = read(encoders.bert(tmp_path))
    together, cut = backbone.embed(TEXTS)
    assert cut.tolist() == [len(text.split()) > encoders.LONGEST - 2 for text in TEXTS]
    assert np.array_equal(together, [backbone.embed([text])[0][0] for text in TEXTS])
    monkeypatch.setattr(host, "threads", 3)
    assert np.array_equal(together, backbone.embed(TEXTS)[0])


def test_fit_encodes_each_value_once_however_few_stay_in_memory(tmp_path, monkeypatch):
    backbone, encoded = read(encoders.bert(tmp_path)), []
    embed = backbone.embed
    monkeypatch.setattr(backbone, "embed", lambda values: encoded.extend(values) or embed(values))

    class Executor(list):
        def scratch(self):
            self.append(ScratchFile(None))
            return self[-1]

    table = MemoTable(LocalTable(list, Executor()))
    for values in (TEXTS[:40] * 2, TEXTS, TEXTS[::-1]):
        backbone._recent.clear()
        (found,) = table.run(lambda chunks, executor, values=values: backbone.vectors(values))
        assert np.array_equal(found, embed(values)[0])
    assert sorted(encoded) == sorted(set(TEXTS))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_folder_that_windows_has_saved_is_the_same_encoder(tmp_path, encoding):
    digest = read(encoders.bert(tmp_path)).digest
    for path in (*tmp_path.rglob("*.json"), tmp_path / "README.md"):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    bundle = hub.pulled(f"{tmp_path}/", None, progress=False)
    assert (backbone_of(bundle.version).digest, bundle.facts.options["license"]) == (digest, "mit")


def test_old_names_a_head_and_half_precision_are_read(tmp_path):
    expected, path = read(encoders.bert(tmp_path)).embed(TEXTS)[0], tmp_path / "model.safetensors"
    tensors = {"classifier.weight": np.ones((2, 16), np.float16)}
    for name, tensor in safetensors.numpy.load_file(path).items():
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        tensors[f"bert.{name}"] = tensor.astype(np.float16)
    safetensors.numpy.save_file(tensors, path)
    assert read(tmp_path).embed(TEXTS)[0] == pytest.approx(expected, abs=5e-3)


def _as_pickle(folder):
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps({}))


def _with_nan(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    tensors["embeddings.word_embeddings.weight"][-1] = np.nan
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "sqlstate", "fragment"),
    [
        (lambda f: change(f, "config.json", model_type="mpnet"), "0A000", '"mpnet"'),
        (lambda f: change(f, "config.json", auto_map={"AutoModel": "own.Model"}), "0A000", "code of its own"),
        (lambda f: change(f, "config.json", hidden_act="relu"), "0A000", "hidden_act"),
        (lambda f: change(f, "config.json", vocab_size=10**9), "54000", "bytes of weights"),
        (lambda f: change(f, "config.json", hidden_size=32), "22000", "damaged"),
        (lambda f: change(f, "config.json", num_attention_heads=0), "22000", "heads"),
        (lambda f: change(f, "1_Pooling/config.json", pooling_mode_lasttoken=True), "0A000", "lasttoken"),
        (lambda f: encoders.write(f, "modules.json", [{"type": "models.Dense", "path": "2"}]), "0A000", '"Dense"'),
        (lambda f: encoders.write(f, "modules.json", [{"type": "Pooling", "path": "../x"}]), "22000", "outside"),
        (lambda f: encoders.write(f, "tokenizer.json", {"model": 1}), "22000", "tokenizer"),
        (lambda f: (f / "tokenizer.json").unlink(), "42704", "tokenizer.json"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), "22000", "model.safetensors"),
        (_as_pickle, "42704", "no pickle"),
        (_with_nan, "22000", "not finite"),
    ],
)
def test_unsuitable_folder_is_refused(tmp_path, damage, sqlstate, fragment):
    damage(encoders.bert(tmp_path))
    with pytest.raises(UserError) as caught:
        read(tmp_path)
    assert caught.value.sqlstate == sqlstate
    assert fragment in " ".join(caught.value.fields().values())


def test_corrupt_network_is_refused_or_runs(tmp_path):
    data, random, refusals = read(encoders.bert(tmp_path)).data, np.random.default_rng(0), 0
    texts = [*range(8 + int.from_bytes(data[:8], "little")), *range(data.index(b'{"image"'), len(data))]
    for _ in range(200):
        corrupt = bytearray(data)
        corrupt[random.choice(texts)] = random.choice(list(b'0129-"{e'))
        try:
            assert Backbone(bytes(corrupt)).embed(TEXTS[:3])[0].shape == (3, encoders.WIDTH)
        except UserError:
            refusals += 1
    assert refusals > 100
