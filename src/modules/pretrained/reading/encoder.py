"""Makes a version of a repository."""

import json

import numpy as np

from ....errors import program_limit_exceeded
from ...model import Version
from ...model.checks import reading
from ...model.conformity import built
from ..backbone import Backbone
from ..design import Design
from ..kind import checked_version
from .designs import read_design
from .files import Repository
from .weights import converted

# With its tokenizer, it must fit a bundle.
_MOST_BYTES = 460_000_000


def read_encoder(repository: Repository) -> Version:
    """Refuses what it can before it asks for the weights, which are the long download."""
    with reading(f"the configuration of {repository.name}"):
        family, design = read_design(repository)
        design = built(Design, design, "the design")
        design.check()
    if (size := design.network.stored_bytes()) > _MOST_BYTES:
        raise program_limit_exceeded(
            f"{repository.name} has {size:,} bytes of weights, and an encoder may have {_MOST_BYTES:,}",
            hint='Choose its "base" or "small" size.',
        )
    # Written anew, so that how a file is saved does not change the digest.
    tokenizer = json.dumps(repository.json("tokenizer.json", required=True), ensure_ascii=False) if design.text else ""
    tensors = repository.tensors()
    with reading(repository.name), np.errstate(all="ignore"):
        return checked_version(Backbone.packed(design, converted(family, design, tensors), tokenizer.encode()))
