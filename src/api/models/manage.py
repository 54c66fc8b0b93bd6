"""The functions with which an owner manages a model. They find and lock it, and `_manage` in SQL changes it."""

from ...ports.postgres.catalog.anchors import MODELS
from ...ports.postgres.catalog.ownership import OwnedModel, find_owned, owned
from ...ports.postgres.catalog.versions import check_name
from ..common import Call, required


def deploy(call: Call, *, model: str | None, version: int | None) -> None:
    _owned(call, model).manage("deploy", version=version)


def drop_version(call: Call, *, model: str | None, version: int | None) -> None:
    _owned(call, model).manage("drop_version", version=version)


def drop_model(call: Call, *, model: str | None, if_exists: bool | None) -> None:
    if if_exists and not find_owned(call.db, required("model", model)):
        call.db.say(f'model "{model}" does not exist, skipping')
    else:
        _owned(call, model).manage("drop_model")


def rename_model(call: Call, *, model: str | None, new_name: str | None) -> None:
    own = _owned(call, model)
    MODELS.sweep(call.db, check_name(required("new_name", new_name)))
    own.manage("rename_model", new_name=new_name)


def grant_model(call: Call, *, model: str | None, role: str | None, privilege: str | None) -> None:
    _owned(call, model).manage("grant_model", role=role, privilege=privilege)


def revoke_model(call: Call, *, model: str | None, role: str | None) -> None:
    _owned(call, model).manage("revoke_model", role=role)


def set_model_owner(call: Call, *, model: str | None, role: str | None) -> None:
    _owned(call, model).manage("set_model_owner", role=role)


def _owned(call: Call, model: str | None) -> OwnedModel:
    return owned(call.db, required("model", model))
