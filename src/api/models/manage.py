"""The functions with which an owner manages a model."""

from ...ports.postgres.catalog.ownership import OwnedModel, find_owned, owned
from ...values import choice
from ..common import Call, required


def deploy(call: Call, *, model: str | None, version: int | None) -> None:
    _owned(call, model).deploy(required("version", version))


def drop_version(call: Call, *, model: str | None, version: int | None) -> None:
    _owned(call, model).drop_version(required("version", version))


def drop_model(call: Call, *, model: str | None, if_exists: bool | None) -> None:
    if if_exists and not find_owned(call.db, required("model", model)):
        call.db.say(f'model "{model}" does not exist, skipping')
    else:
        _owned(call, model).drop()


def rename_model(call: Call, *, model: str | None, new_name: str | None) -> None:
    _owned(call, model).rename(required("new_name", new_name))


def grant_model(call: Call, *, model: str | None, role: str | None, privilege: str | None) -> None:
    chosen = "score" if privilege is None else choice('argument "privilege"', privilege, ("score", "read"))
    _owned(call, model).grant(required("role", role), read=chosen == "read")


def revoke_model(call: Call, *, model: str | None, role: str | None) -> None:
    _owned(call, model).revoke(required("role", role))


def set_model_owner(call: Call, *, model: str | None, role: str | None) -> None:
    _owned(call, model).set_owner(required("role", role))


def _owned(call: Call, model: str | None) -> OwnedModel:
    return owned(call.db, required("model", model))
