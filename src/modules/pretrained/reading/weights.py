"""Renames and rearranges a repository's tensors into the weights of a design. What is constant is folded together."""

import math
import re
from collections.abc import Mapping

import numpy as np

from ...data import Array
from ..design import WORDS, Design, ResNet, Transformer

Tensors = dict[str, Array]

_BATCH_EPSILON = 1e-5
# Each family's layer; its query, key and value; and its mixing, first norm, widening, narrowing and second norm.
_LAYERS = {
    "bert": (
        "encoder.layer attention.self.query attention.self.key attention.self.value attention.output.dense "
        "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
    ),
    "distilbert": (
        "transformer.layer attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm"
    ),
    "vit": (
        "encoder.layer attention.attention.query attention.attention.key attention.attention.value "
        "attention.output.dense layernorm_before intermediate.dense output.dense layernorm_after"
    ),
    "dinov2": (
        "encoder.layer attention.attention.query attention.attention.key attention.attention.value "
        "attention.output.dense norm1 mlp.fc1 mlp.fc2 norm2"
    ),
}


def converted(family: str, design: Design, tensors: Mapping[str, Array]) -> Tensors:
    """A model with a head has the family before each name, and an old one calls a norm's weights gamma and beta."""
    found = {
        re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name.removeprefix(f"{family}."))): tensor
        for name, tensor in tensors.items()
    }
    if design.resnet:
        return _resnet(design.resnet, found, timm=family == "timm")
    assert design.transformer
    stem = _patches if design.image else _words
    return stem(design.transformer, found) | _layers(family, design.transformer, found)


def _pair(name: str, found: Tensors, *sources: str, scale: Array | float = 1.0) -> Tensors:
    kernel = np.concatenate([found[f"{source}.weight"] for source in sources]).T
    bias = np.concatenate([found[f"{source}.bias"] for source in sources])
    return {f"{name}.kernel": kernel * scale, f"{name}.bias": bias * scale}


def _layers(family: str, network: Transformer, found: Tensors) -> Tensors:
    (stack, *names), weights = _LAYERS[family].split(), Tensors()
    for i in range(network.depth):
        query, key, value, mixing, first, widening, narrowing, second = (f"{stack}.{i}.{name}" for name in names)
        scales = [found[f"{stack}.{i}.layer_scale{n}.lambda1"] if family == "dinov2" else 1.0 for n in (1, 2)]
        weights |= _pair(f"{i}.attention", found, query, key, value)
        weights |= _pair(f"{i}.mixing", found, mixing, scale=scales[0]) | _pair(f"{i}.norm_1", found, first)
        weights |= _pair(f"{i}.widening", found, widening) | _pair(f"{i}.norm_2", found, second)
        weights |= _pair(f"{i}.narrowing", found, narrowing, scale=scales[1])
    return weights


def _words(network: Transformer, found: Tensors) -> Tensors:
    positions = found["embeddings.position_embeddings.weight"][: network.positions]
    types = found.get("embeddings.token_type_embeddings.weight", np.zeros(1))
    tables = {WORDS: found["embeddings.word_embeddings.weight"], "positions": positions + types[0]}
    return tables | _pair("norm", found, "embeddings.LayerNorm")


def _patches(network: Transformer, found: Tensors) -> Tensors:
    kernel, bias = (found[f"embeddings.patch_embeddings.projection.{name}"] for name in ("weight", "bias"))
    positions = found["embeddings.position_embeddings"][0]
    before, after = math.isqrt(len(positions) - 1), math.isqrt(network.positions - 1)
    blend, grid = _bicubic(before, after), positions[1:].reshape(before, before, -1)
    grid = np.einsum("ai,ijw,bj->abw", blend, grid, blend, optimize=True).reshape(after**2, -1)
    return {
        "patches": kernel.transpose(2, 3, 1, 0).reshape(-1, network.width),
        "positions": np.concatenate([found["embeddings.cls_token"][0] + positions[:1], grid + bias]),
    } | _pair("norm", found, "layernorm")


def _bicubic(before: int, after: int) -> Array:
    """Returns the matrix that resamples an axis as PyTorch does, for positions that were learned on larger images."""
    centers = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centers)[:, None] + np.arange(-1, 3)
    d, a = abs(taps - centers[:, None]), -0.75
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((after, before))
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1).astype(int)), shares)
    return matrix


def _resnet(network: ResNet, found: Tensors, *, timm: bool) -> Tensors:
    def folded(name: str, convolution: str, norm: str) -> Tensors:
        scale = found[f"{norm}.weight"] / np.sqrt(found[f"{norm}.running_var"] + _BATCH_EPSILON)
        kernel = found[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale
        return {f"{name}.kernel": kernel, f"{name}.bias": found[f"{norm}.bias"] - found[f"{norm}.running_mean"] * scale}

    def within(module: str) -> tuple[str, str]:
        return f"{module}.convolution", f"{module}.normalization"

    weights = folded("stem", *(("conv1", "bn1") if timm else within("embedder.embedder")))
    for number, (stage, block) in enumerate(network.places()):
        path, shortcut = network.convolutions(number)
        at = f"layer{stage + 1}.{block}" if timm else f"encoder.stages.{stage}.layers.{block}"
        for i, own in enumerate(path):
            weights |= folded(
                own.name, *((f"{at}.conv{i + 1}", f"{at}.bn{i + 1}") if timm else within(f"{at}.layer.{i}"))
            )
        if shortcut:
            sources = (f"{at}.downsample.0", f"{at}.downsample.1") if timm else within(f"{at}.shortcut")
            weights |= folded(shortcut.name, *sources)
    return weights
