"""All kinds of version, by the names under which the catalog and bundles store them."""

from importlib import import_module

from ...errors import feature_not_supported
from ..model import ModelKind
from ..model.version import FORMAT

# Each kind's module and instance. A connection imports only the kinds that it scores with.
_KINDS = {
    "anomaly": ("anomaly.kind", "ANOMALY"),
    "encoder": ("pretrained.kind", "ENCODER"),
    "keras": ("deep_learning.stored.kind", "TRAINED"),
    "forecaster": ("forecasting.kind", "FORECASTER"),
    "pretrained": ("prior_fitted.kinds", "PRETRAINED"),
    "prior_fitted": ("prior_fitted.kinds", "PRIOR_FITTED"),
}


def is_known(name: str, format: int) -> bool:
    return name in _KINDS and format <= FORMAT


def kind_named(name: str, format: int) -> ModelKind:
    if not is_known(name, format):
        raise feature_not_supported(
            "the model was stored by a later release of pgfit",
            detail=f'Its kind is "{name}" and its format {format}; this release reads up to {FORMAT}.',
            hint="Upgrade pgfit.",
        )
    module, instance = _KINDS[name]
    kind: ModelKind = getattr(import_module(f"..{module}", __package__), instance)
    return kind
