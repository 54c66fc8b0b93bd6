"""Reads an encoder's design from the configuration files of transformers, sentence-transformers and timm."""

import re
from collections.abc import Callable
from typing import Any

from ....errors import shorten
from ..design import Design, ImageFormat, Pooling, ResNet, TextFormat, Transformer
from .files import Repository

Config = dict[str, Any]

_LONGEST_TEXT = 512
_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "first", "max": "max"}
_E5_PREFIXES = {"query": "query: ", "passage": "passage: "}
_TIMM_DEPTHS = {"18": (2, 2, 2, 2), "34": (3, 4, 6, 3), "50": (3, 4, 6, 3), "101": (3, 4, 23, 3), "152": (3, 8, 36, 3)}
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BILINEAR, _BICUBIC = 2, 3


def read_design(repository: Repository) -> tuple[str, Design]:
    """Returns the family too, which says how the weights are named."""
    config = repository.json("config.json", required=True)
    family = str(config.get("architecture") or config.get("model_type") or "unknown")
    if "auto_map" in config:
        raise repository.unsupported(f'the architecture "{shorten(family)}" with code of its own')
    if family.removeprefix("resnet") in _TIMM_DEPTHS:
        return "timm", _timm(repository, config, family.removeprefix("resnet"))
    if family not in _READERS:
        raise repository.unsupported(f'the architecture "{shorten(family)}"')
    return family, _READERS[family](repository, config)


def _expect(repository: Repository, config: Config, **usual: object) -> None:
    """Refuses the variants that would otherwise give wrong vectors."""
    for key, value in usual.items():
        if config.get(key) not in (None, value):
            raise repository.unsupported(f'the setting "{key}": {shorten(str(config[key]))}')


def _bert(repository: Repository, config: Config) -> Design:
    _expect(repository, config, hidden_act="gelu", position_embedding_type="absolute", is_decoder=False)
    sizes = "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"
    return _text(repository, config, *(config[key] for key in sizes))


def _distilbert(repository: Repository, config: Config) -> Design:
    _expect(repository, config, activation="gelu")
    return _text(repository, config, *(config[key] for key in ("dim", "n_layers", "n_heads", "hidden_dim")))


def _text(repository: Repository, config: Config, width: int, depth: int, heads: int, hidden: int) -> Design:
    pooling, unit = _pooling(repository)
    sentences, positions = repository.json("sentence_bert_config.json"), config["max_position_embeddings"]
    stated = sentences.get("max_seq_length") or repository.json("tokenizer_config.json").get("model_max_length")
    length = int(min(stated or _LONGEST_TEXT, positions, _LONGEST_TEXT))
    prefixes, default = _prefixes(repository)
    network = Transformer(
        width=width,
        depth=depth,
        heads=heads,
        hidden=hidden,
        positions=length,
        epsilon=config.get("layer_norm_eps", 1e-12),
        pooling=pooling,
        vocabulary=config["vocab_size"],
    )
    lower = bool(sentences.get("do_lower_case"))
    text = TextFormat(length=length, prefixes=tuple(sorted(prefixes.items())), default=default, lower=lower)
    return Design(transformer=network, text=text, unit=unit)


def _pooling(repository: Repository) -> tuple[Pooling, bool]:
    """Also tells whether the vectors are normalised. A plain BERT gets the mean, as in sentence-transformers."""
    modules = {own["type"].rpartition(".")[2]: own["path"] for own in repository.json("modules.json", kind=list)}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise repository.unsupported(f'the module "{shorten(min(others))}"')
    if "Pooling" not in modules:
        return "mean", "Normalize" in modules
    if not re.fullmatch(r"\w+", modules["Pooling"]):
        raise ValueError("the pooling lies outside the repository")
    config = repository.json(f"{modules['Pooling']}/config.json", required=True)
    _expect(repository, config, include_prompt=True)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    stated = config.get("pooling_mode") or [re.sub("_tokens?$", "", flag) for flag in flags]
    mode = stated if isinstance(stated, str) else " and ".join(stated) or "mean"
    if mode not in _POOLINGS:
        raise repository.unsupported(f'the pooling "{shorten(mode)}"', "Choose one that pools by mean, cls or max.")
    return _POOLINGS[mode], "Normalize" in modules


def _prefixes(repository: Repository) -> tuple[dict[str, str], str]:
    """Returns the prefixes by name, and the default. Those of E5 stand only in its model card."""
    config = repository.json("config_sentence_transformers.json")
    prompts = {name: prompt for name, prompt in (config.get("prompts") or {}).items() if prompt}
    if prompts:
        return prompts, prompts.get(config.get("default_prompt_name"), "")
    card = repository.text("README.md") or ""
    if re.search(r"(?i)(?<![a-z0-9])e5[-_](small|base|large)", repository.name) or (
        re.search(r"(?i)\be5\b", card) and all(f'"{own}"' in card for own in _E5_PREFIXES.values())
    ):
        return _E5_PREFIXES, _E5_PREFIXES["query"]
    return {}, ""


def _vision_transformer(repository: Repository, config: Config) -> Design:
    _expect(repository, config, hidden_act="gelu", num_channels=3, qkv_bias=True, use_swiglu_ffn=False)
    image, width = _image(repository), config["hidden_size"]
    network = Transformer(
        width=width,
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=int(width * config["mlp_ratio"]) if "mlp_ratio" in config else config["intermediate_size"],
        positions=(image.side // config["patch_size"]) ** 2 + 1,
        epsilon=config["layer_norm_eps"],
        pooling="first",
        patch=config["patch_size"],
    )
    return Design(transformer=network, image=image)


def _resnet(repository: Repository, config: Config) -> Design:
    _expect(repository, config, hidden_act="relu", num_channels=3)
    _expect(repository, config, downsample_in_first_stage=False, downsample_in_bottleneck=False)
    network = ResNet(
        stem_width=config["embedding_size"],
        widths=tuple(config["hidden_sizes"]),
        depths=tuple(config["depths"]),
        bottleneck=config["layer_type"] == "bottleneck",
    )
    return Design(resnet=network, image=_image(repository))


def _timm(repository: Repository, config: Config, layers: str) -> Design:
    own, bottleneck = config["pretrained_cfg"], int(layers) >= 50
    _expect(repository, config | own, global_pool="avg", crop_mode="center", model_args={})
    widths = tuple(64 << stage + 2 * bottleneck for stage in range(4))
    side = own["input_size"][-1]
    image = ImageFormat(
        side=side,
        shorter=int(side / own["crop_pct"]),
        bicubic=own["interpolation"] == "bicubic",
        mean=tuple(own["mean"]),
        deviation=tuple(own["std"]),
        rounded=True,
    )
    network = ResNet(stem_width=64, widths=widths, depths=_TIMM_DEPTHS[layers], bottleneck=bottleneck)
    return Design(resnet=network, image=image)


def _image(repository: Repository) -> ImageFormat:
    config = repository.json("preprocessor_config.json", required=True)
    _expect(repository, config, do_resize=True, do_rescale=True, do_normalize=True, rescale_factor=1 / 255)
    if config.get("resample", _BILINEAR) != _BILINEAR:
        _expect(repository, config, resample=_BICUBIC)

    def side_of(size: Any) -> Any:
        if isinstance(size, dict) and size.get("height") != size.get("width"):
            raise repository.unsupported("images that are not square")
        return size.get("shortest_edge") or size["height"] if isinstance(size, dict) else size

    side, shorter = side_of(config["size"]), None
    if config.get("do_center_crop"):
        side, shorter = side_of(config["crop_size"]), side
    elif config.get("crop_pct") and side < 384:
        shorter = int(side / config["crop_pct"])
    mean, deviation = tuple(config.get("image_mean", _IMAGENET[0])), tuple(config.get("image_std", _IMAGENET[1]))
    bicubic = config.get("resample") == _BICUBIC
    return ImageFormat(side=side, shorter=shorter, bicubic=bicubic, mean=mean, deviation=deviation)


_READERS: dict[str, Callable[[Repository, Config], Design]] = {
    "bert": _bert,
    "distilbert": _distilbert,
    "dinov2": _vision_transformer,
    "resnet": _resnet,
    "vit": _vision_transformer,
}
