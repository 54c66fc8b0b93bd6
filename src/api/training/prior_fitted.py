"""`fit` with the architecture "prior_fitted"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...errors import UserError, listing, wrong_object_type
from ...modules.deep_learning.architecture.transformer import TransformerDesign
from ...modules.deep_learning.fit.comparison import check_comparable
from ...modules.deep_learning.fit.fit import FitResult
from ...modules.model import Version
from ...modules.prior_fitted import fit as fitting
from ...modules.prior_fitted.kinds import PRETRAINED
from ...ports.postgres.catalog import versions
from ...values import flag, text
from ..common import Call, Reader
from . import fit_request

READERS: dict[str, Reader] = {"pretrained": text, "tune_style": flag}
# With any of these, the user means some rows to stay out of the model.
_HOLDING_OUT = ("split_by", "validation_fraction")
_SHARED = ("columns", "deploy", "keep_outliers", "keep_versions", "positive_class", "seed", "threshold")
_TAKEN = (*READERS, *_HOLDING_OUT, *_SHARED, "as_of", "related")


def is_wanted(given: fit_request.FitArguments, options: Mapping[str, Any]) -> bool:
    own = [key for key in READERS if key in options]
    if given.architecture is None:
        return bool(own)
    named = given.architecture.strip().lower().replace("-", "_").replace(" ", "_") == "prior_fitted"
    if own and not named:
        raise UserError(f'option "{own[0]}" is for prior-fitted models', hint="Give architecture => 'prior_fitted'.")
    return named


def fit(call: Call, given: fit_request.FitArguments, options: Mapping[str, Any]) -> FitResult:
    stated = [name for name in ("compile_params", "fit_params") if getattr(given, name)]
    if stated := stated + [key for key in options if key not in _TAKEN]:
        raise UserError(
            f"a prior-fitted model is not trained, so it has no use for {listing(stated)}",
            hint=f"Its options are {listing(sorted(_TAKEN), len(_TAKEN))}.",
        )
    network = _network(call, options["pretrained"]) if "pretrained" in options else None
    design = TransformerDesign.of(network) if network else None
    if options.get("tune_style") and not (design and design.styles):
        raise UserError(
            'option "tune_style" needs a network with a style',
            hint='Pretrain one with "style" in its config, and name it in the option "pretrained".',
        )
    given = replace(given, architecture=None, task=given.task or (design.task if design else None))
    request, source, validation = fit_request.read(call.db, given, options)
    if design and request.task != design.task:
        raise wrong_object_type(
            f'network "{options["pretrained"]}" is for {design.task}',
            hint=f"Name one that was pretrained for {request.task}.",
        )
    check_comparable(request, validated=validation is not None)
    chosen = fitting.PriorFittedOptions(
        network=network,
        tuner=call.local_engine if options.get("tune_style") else None,
        keep_all=options.get("deploy") != "if_better" and not any(options.get(key) for key in _HOLDING_OUT),
    )
    return fitting.fit(call, source, validation, request, chosen, call.db.say)


def _network(call: Call, name: str) -> Version:
    stored = versions.find(call.db, name)
    if stored.kind != PRETRAINED.name:
        raise wrong_object_type(
            f'"{name}" is a model, and no pretrained network',
            hint=f'Make one with {call.db.schema_name}.pretrain. To go on training a model, use "warm_start".',
        )
    return versions.load(call.db, stored, networks=True)
