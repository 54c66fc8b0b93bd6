"""Folders of tiny encoders with random weights, in the layouts of the hub, and the smallest real encoder."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import pgfit
from pgfit.client import hub
from pgfit.errors import UserError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    ".",
    ":",
    "query",
    "passage",
    "the",
    "room",
    "staff",
    "was",
    "and",
    "we",
    "stayed",
    "hotel",
    "very",
    "at",
    "lovely",
    "superb",
    "spotless",
    "dirty",
    "awful",
    "noisy",
]
WIDTH, LONGEST = 16, 24


def write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content))


class _Tensors(dict):
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def draw(self, name, *shape, mean=0.0, deviation=0.5):
        self[name] = self.random.normal(mean, deviation, shape).astype(np.float32)

    def layer(self, name, *shape):
        self.draw(f"{name}.weight", *shape, mean=len(shape) == 1, deviation=0.2)
        self.draw(f"{name}.bias", shape[0], deviation=0.1)

    def blocks(self, attention, first, second):
        for at in (f"encoder.layer.{i}" for i in range(3)):
            for name in (f"{attention}.query", f"{attention}.key", f"{attention}.value", "attention.output.dense"):
                self.layer(f"{at}.{name}", WIDTH, WIDTH)
            self.layer(f"{at}.intermediate.dense", 2 * WIDTH, WIDTH)
            self.layer(f"{at}.output.dense", WIDTH, 2 * WIDTH)
            self.layer(f"{at}.{first}", WIDTH)
            self.layer(f"{at}.{second}", WIDTH)


_SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 2 * WIDTH}


def bert(folder, seed=0, pooling="mean_tokens"):
    sizes = {"vocab_size": len(WORDS), "max_position_embeddings": LONGEST}
    write(folder, "config.json", {"model_type": "bert", "hidden_act": "gelu", **_SIZES, **sizes})
    kinds = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    write(folder, "modules.json", [{"type": f"sentence_transformers.models.{k}", "path": p} for k, p in kinds.items()])
    write(folder, "1_Pooling/config.json", {f"pooling_mode_{pooling}": True})
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 100, "vocab": {word: i for i, word in enumerate(WORDS)}}
    tokenizer = {"version": "1.0", "added_tokens": [], "normalizer": {"type": "Lowercase"}, "model": model}
    tokenizer |= {"pre_tokenizer": {"type": "BertPreTokenizer"}}
    tokenizer |= {"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}}
    write(folder, "tokenizer.json", tokenizer)
    (folder / "README.md").write_text("---\nlicense: mit\n---\nA toy.\n")
    tensors = _Tensors(seed)
    for name, rows, deviation in (("word", len(WORDS), 1), ("position", LONGEST, 0.1), ("token_type", 2, 0.1)):
        tensors.draw(f"embeddings.{name}_embeddings.weight", rows, WIDTH, deviation=deviation)
    tensors.layer("embeddings.LayerNorm", WIDTH)
    tensors.blocks("attention.self", "attention.output.LayerNorm", "output.LayerNorm")
    save_file(tensors, folder / "model.safetensors")
    return folder


def vit(folder):
    write(folder, "config.json", {"model_type": "vit", "patch_size": 4, "layer_norm_eps": 1e-6, **_SIZES})
    write(folder, "preprocessor_config.json", {"size": 12, "image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    tensors = _Tensors(0)
    tensors.draw("embeddings.cls_token", 1, 1, WIDTH)
    tensors.draw("embeddings.position_embeddings", 1, 10, WIDTH)
    tensors.layer("embeddings.patch_embeddings.projection", WIDTH, 3, 4, 4)
    tensors.layer("layernorm", WIDTH)
    tensors.blocks("attention.attention", "layernorm_before", "layernorm_after")
    save_file({f"vit.{name}": tensor for name, tensor in tensors.items()}, folder / "model.safetensors")
    return folder


def resnet(folder):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, WIDTH], "depths": [1, 2]}
    write(folder, "config.json", {"model_type": "resnet", "layer_type": "basic", **sizes})
    write(folder, "preprocessor_config.json", {"size": 22, "crop_pct": 0.9, "resample": 3})
    tensors, stages = _Tensors(0), "encoder.stages"
    shapes = {"embedder.embedder": (8, 3, 7), f"{stages}.1.layers.0.shortcut": (WIDTH, 8, 1)}
    for at, before, after in (("0.layers.0", 8, 8), ("1.layers.0", 8, WIDTH), ("1.layers.1", WIDTH, WIDTH)):
        shapes |= {f"{stages}.{at}.layer.0": (after, before, 3), f"{stages}.{at}.layer.1": (after, after, 3)}
    for name, (outputs, inputs, size) in shapes.items():
        tensors.draw(f"{name}.convolution.weight", outputs, inputs, size, size, deviation=inputs**-0.5 / size)
        tensors.layer(f"{name}.normalization", outputs)
        tensors.draw(f"{name}.normalization.running_mean", outputs, deviation=0.1)
        tensors.draw(f"{name}.normalization.running_var", outputs, mean=1, deviation=0.1)
    save_file(tensors, folder / "model.safetensors")
    return folder


def pull(dsn, source, model):
    with pgfit.connect(dsn, progress=False) as db:
        return db.pull(source, model)


def real_encoder():
    """Downloads it to the hub's cache, or skips the test."""
    try:
        return hub.pulled(MINILM, None, progress=False)
    except UserError as error:
        if error.sqlstate not in ("58030", "42704"):
            raise
        pytest.skip(f"the Hugging Face hub is out of reach: {error.message}. {error.detail}")
