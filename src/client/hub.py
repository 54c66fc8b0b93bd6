"""Finds a pretrained encoder in a folder or on the Hugging Face hub. The only code that downloads one."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import UserError, io_error, shorten, undefined_object
from ..modules.exchange.bundle import Bundle, Facts
from ..modules.pretrained.kind import backbone_of
from ..modules.pretrained.reading.encoder import read_encoder
from ..modules.pretrained.reading.files import WEIGHTS, Repository
from .common.progress import is_shown

_NAME = re.compile(r"(?:https://(?:huggingface\.co|hf\.co)/|hf://)?(\w[\w.-]*(?:/\w[\w.-]*)?)/?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SECONDS_TO_ANSWER = 30


def pulled(source: str | os.PathLike[str], revision: str | None, progress: bool | None) -> Bundle:
    """A folder goes before a repository of the same name."""
    path, name = Path(source).expanduser(), _NAME.fullmatch(str(source).strip())
    if str(source) and path.is_dir():
        if revision:
            raise UserError("a folder has no revisions", hint="Leave the revision out.")
        folder = path.resolve()
        repository = Repository(folder.name, lambda file: folder / file if (folder / file).is_file() else None)
        # A folder in the hub's cache is named for its commit.
        commit = folder.name if _COMMIT.fullmatch(folder.name) else None
    elif name and isinstance(source, str) and not path.exists():
        repository, commit = _on_hub(name[1], revision, is_shown(progress))
    else:
        raise undefined_object(
            f'"{shorten(str(source))}" is neither a folder nor a name on the Hugging Face hub',
            hint='Give the folder that has "config.json", or a name such as sentence-transformers/all-MiniLM-L6-v2.',
        )
    version = read_encoder(repository)
    backbone = backbone_of(version)
    facts: dict[str, Any] = {"revision": commit, "license": repository.license()}
    facts |= {"dimensions": backbone.width, "layers": backbone.design.network.depth}
    if text := backbone.design.text:
        facts |= {"max_tokens": text.length, "prefixes": dict(text.prefixes)}
    return Bundle(version, Facts(source=repository.name, options=facts))


def default_name(source: str | os.PathLike[str]) -> str:
    return Path(os.path.abspath(os.path.expanduser(str(source).strip()))).name


def description(facts: Facts) -> str:
    own = facts.options or {}
    revision = f" at revision {own['revision']}" if own["revision"] else ""
    licence = f"under the licence {own['license']}" if own["license"] else "with no stated licence"
    return f"{facts.source}{revision}, {licence}, gives vectors of {own['dimensions']} numbers"


def _on_hub(name: str, revision: str | None, shown: bool) -> tuple[Repository, str]:
    """Returns the commit too, from which all files come. They go to the cache that the hub's client keeps."""
    from huggingface_hub import HfApi, hf_hub_download

    with _downloading(name, revision):
        info = HfApi().model_info(name, revision=revision, timeout=_SECONDS_TO_ANSWER)
    files = {own.rfilename for own in info.siblings or ()}

    def download(file: str) -> Path | None:
        class Bar(tqdm):  # type: ignore[type-arg]
            def __init__(self, *arguments: Any, **options: Any) -> None:
                options.pop("name", None)
                options.update(disable=not shown or file != WEIGHTS, leave=False)
                super().__init__(*arguments, **options)

        with _downloading(name, revision):
            return Path(hf_hub_download(name, file, revision=info.sha, tqdm_class=Bar)) if file in files else None

    return Repository(name, download), str(info.sha)


@contextmanager
def _downloading(name: str, revision: str | None) -> Iterator[None]:
    """Makes one error of the client's, which are of many classes, and silences its log of each retry."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            at = f' at revision "{shorten(revision)}"' if revision else ""
            raise undefined_object(
                f'there is no folder "{name}", and the hub has no such model{at} that you may read',
                hint="Check the name. A private or gated model needs a token in HF_TOKEN.",
            ) from None
        raise io_error(
            f"could not download {name}",
            detail=f"The hub's client reports: {shorten(str(error), 200).rstrip('.')}.",
            hint="Nothing was stored. Try again, or download the model elsewhere and give its folder.",
        ) from None
    finally:
        logger.setLevel(level)
