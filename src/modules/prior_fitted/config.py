"""The `config` of `pretrain`, checked and completed with the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import UserError, program_limit_exceeded, shorten, suggest
from ...values import check_keys, choice, flag, invalid, number, whole
from ..deep_learning.architecture.transformer import PRECISIONS, TransformerDesign
from ..tuning import dimensions
from .priors import HYPERPARAMETERS, SHARED, Hyperparameter, logarithmic
from .tasks import Prior, Tasks

_DEFAULTS: dict[str, Any] = {
    "task": "classification",
    "width": 48,
    "depth": 4,
    "heads": 2,
    "max_features": 24,
    "context": 256,
    "queries": 32,
    "prior": "mlp",
    "style": [],
    "steps": 8000,
    "batch_size": 8,
    "accumulate_steps": 1,
    "learning_rate": 0.004,
    "precision": "float32",
    "recompute": False,
    "seed": 0,
}
_OUTPUTS = {"classification": ("max_classes", 4), "regression": ("bars", 96)}
_KEYS = (*_DEFAULTS, "max_classes", "bars", "min_context", "warmup_steps", "time_budget")
_MOST_PRIORS = 100
_MOST_STEP_BYTES = 16 << 30
_MEASUREMENTS = 20


@dataclass(frozen=True, kw_only=True)
class PretrainingConfig:
    """A checked config. `stated` is the config as JSON, with every default written out."""

    stated: dict[str, Any]
    tasks: Tasks
    steps: int
    warmup_steps: int
    accumulate_steps: int
    learning_rate: float
    time_budget: float | None
    seed: int

    @classmethod
    def parse(cls, given: Any) -> "PretrainingConfig":
        given = _object('argument "config"', given)
        check_keys("config", given, _KEYS)
        stated = _DEFAULTS | given
        design = _design(stated)
        steps = whole('"steps"', stated["steps"])
        stated = {"warmup_steps": steps // 40, "min_context": max(design.context // 16, 4)} | stated
        batch_size = whole('"batch_size"', stated["batch_size"], high=4096)
        _check_memory(design, batch_size)
        stated["prior"], priors = _bag(stated["prior"], design)
        tasks = Tasks(
            design=design,
            priors=priors,
            style=_style(stated["style"], priors),
            min_context=whole('"min_context"', stated["min_context"], 2, design.context),
            batch_size=batch_size,
            steps=-(-steps // _MEASUREMENTS),
        )
        return cls(
            stated=stated,
            tasks=tasks,
            steps=steps,
            warmup_steps=whole('"warmup_steps"', stated["warmup_steps"], 0, steps - 1),
            accumulate_steps=whole('"accumulate_steps"', stated["accumulate_steps"], high=steps),
            learning_rate=number('"learning_rate"', stated["learning_rate"], 1e-9, 1),
            time_budget=number('"time_budget"', stated["time_budget"], 1e-9) if "time_budget" in stated else None,
            seed=whole('"seed"', stated["seed"], 0),
        )


def _object(what: str, given: Any) -> dict[str, Any]:
    """A null is left out, so that it means the default."""
    if not isinstance(given, dict):
        raise invalid(what, given, "a JSON object")
    return {key.lower(): value for key, value in given.items() if value is not None}


def _design(stated: dict[str, Any]) -> TransformerDesign:
    task = choice('"task"', stated["task"], _OUTPUTS)
    for other, (key, _) in _OUTPUTS.items():
        if other != task and key in stated:
            raise UserError(f'"{key}" contradicts the task', detail=f"It is for {other}.", hint="Leave it out.")
    key, default = _OUTPUTS[task]
    if not isinstance(stated["style"], list):
        raise invalid('"style"', stated["style"], 'a list of hyperparameters, such as ["noise"]')
    return TransformerDesign(
        task=task,
        **{name: whole(f'"{name}"', stated[name]) for name in ("width", "depth", "heads", "context", "queries")},
        features=whole('"max_features"', stated["max_features"], high=512),
        outputs=whole(f'"{key}"', stated.setdefault(key, default), 2, 1024),
        styles=len(stated["style"]),
        precision=choice('"precision"', stated["precision"], PRECISIONS),
        recompute=flag('"recompute"', stated["recompute"]),
    )


def _check_memory(design: TransformerDesign, batch_size: int) -> None:
    attention = 2 * design.heads * design.context * (1 if design.recompute else design.depth)
    needed = 4 * batch_size * design.rows * (attention + 12 * design.width * design.depth + 3 * design.row_width)
    if needed > _MOST_STEP_BYTES:
        raise program_limit_exceeded(
            "one step of pretraining would need too much memory",
            detail=f"It would need about {needed >> 30} GB, and the limit is {_MOST_STEP_BYTES >> 30} GB.",
            hint='Lower "batch_size" and raise "accumulate_steps", or set "recompute".',
        )


def _bag(given: Any, design: TransformerDesign) -> tuple[dict[str, Any], tuple[Prior, ...]]:
    """Returns the prior as JSON with its defaults, and the priors that it draws from."""
    given = _typed(given, ("prior_bag", *HYPERPARAMETERS))
    if given["type"] != "prior_bag":
        stated, prior = _prior(given, design)
        return stated, (prior,)
    check_keys("a prior_bag", given, ("type", "priors"))
    if not isinstance(members := given.get("priors"), list) or not 1 <= len(members) <= _MOST_PRIORS:
        raise invalid('"priors" of a prior_bag', members, f"a list of 1 to {_MOST_PRIORS} priors")
    read = [_prior(_typed(member, tuple(HYPERPARAMETERS)), design) for member in members]
    return given | {"priors": [stated for stated, _ in read]}, tuple(prior for _, prior in read)


def _typed(given: Any, types: tuple[str, ...]) -> dict[str, Any]:
    keys = _object("a prior", {"type": given} if isinstance(given, str) else given)
    return keys | {"type": choice("the type of a prior", keys.get("type"), types)}


def _prior(given: Mapping[str, Any], design: TransformerDesign) -> tuple[dict[str, Any], Prior]:
    known = HYPERPARAMETERS[given["type"]] | SHARED
    known["features"] = Hyperparameter(logarithmic(min(2, design.features), design.features), 1, design.features)
    if design.classifies:
        known["classes"] = Hyperparameter(logarithmic(2, design.outputs), 2, design.outputs)
    else:
        del known["balanced"]
    check_keys(f'prior "{given["type"]}" for {design.task}', given, ("type", "weight", *known))
    stated = {"weight": 1} | {name: own.default for name, own in known.items()} | dict(given)
    drawn = {name: _distribution(name, stated[name], own) for name, own in known.items()}
    return stated, Prior(given["type"], number('"weight"', stated["weight"], 1e-9), drawn)


def _distribution(name: str, given: Any, allowed: Hyperparameter) -> dimensions.Dimension:
    dimension = dimensions.parse(name, given if isinstance(given, list | dict) else [given])
    for value in dimension.values if isinstance(dimension, dimensions.Choices) else (dimension.low, dimension.high):
        number(f'"{name}"', value, allowed.low, allowed.high)
    return dimension


def _style(given: list[Any], priors: tuple[Prior, ...]) -> tuple[str, ...]:
    drawn = {name for prior in priors for name, dimension in prior.hyperparameters.items() if dimension.size != 1}
    for name in given:
        if not isinstance(name, str) or name not in drawn:
            raise UserError(
                f'"style" names "{shorten(str(name))}", which no prior draws from a distribution',
                hint=suggest(str(name), sorted(drawn)),
            )
    return tuple(given)
