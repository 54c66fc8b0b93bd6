"""What a fit learns besides the weights, which the version keeps as a part of its own."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import reduce
from operator import add

import numpy as np

from ...errors import listing
from ..data import Array, Executor, Rows, ShardedTable
from ..features.split import Split
from ..features.targets.base import Target
from ..model import Predictor, Version
from .background import Background
from .drift.reference import Reference, Survey, with_roles
from .evaluate import Evaluation
from .findings import Findings
from .leaks import GuessingErrors
from .sampling import Reservoir, rows_that_fit, taken
from .standard_errors import SUFFIX
from .thresholds import ScoreCounts

PART = "profile"
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Profile:
    """What a fit has found out about its version. `guess` is the training rows' mean, or the share of each class."""

    guess: list[float]
    background: Background
    findings: Findings
    warnings: list[str]
    # Format 1 has neither. The scores are those of the rows of the findings.
    reference: Reference | None = None
    scores: ScoreCounts | None = None

    @classmethod
    def of(cls, version: Version) -> "Profile | None":
        """Only a fit makes one."""
        if PART not in version.parts:
            return None
        stored = json.loads(version.parts[PART])
        background, findings = Background(**stored["background"]), Findings(**stored["findings"])
        reference = stored.get("reference") and Reference(**stored["reference"])
        scores = stored.get("scores") and ScoreCounts(**stored["scores"])
        return cls(stored["guess"], background, findings, stored["warnings"], reference, scores)

    def part(self) -> dict[str, bytes]:
        return {PART: json.dumps(asdict(self)).encode()}

    def baseline_metrics(self) -> dict[str, float]:
        baseline = self.findings.baseline
        return {f"baseline_{name}": baseline[name] for name in ("accuracy", "log_loss", "rmse") if name in baseline}

    def comparison(self, target: Target) -> str:
        name = target.headline_metric
        own, guessed = (scores.get(name, math.inf) for scores in (self.findings.metrics, self.findings.baseline))
        error = self.findings.metrics.get(name + SUFFIX)
        within = "" if error is None else f" (standard error {error:.2g})"
        return f"the model's {name} is {own:.4g}{within}, and that of {target.guessing} is {guessed:.4g}"


def no_better_than_guessing(target: Target) -> str:
    """Returns the warning that says so."""
    return f"the model is no better than {target.guessing}"


def make_profile(version: Version, table: ShardedTable, split: Split, rows: int, diagnosed: Evaluation) -> Profile:
    """`table` is the source, with that many usable `rows`, and `diagnosed` the result of `Diagnose`."""
    sums: _ProfileSums = reduce(add, filter(None, table.run(_SumProfile(version, split, rows))))
    guess = (sums.targets[:-1] / sums.targets[-1]).astype(np.float64).tolist()
    findings, target, warnings = Findings.of(diagnosed, guess), version.target, []
    if split.outliers:
        warnings.append(split.outliers.warning)
    uncertainty = diagnosed.tally.uncertainty
    worth = uncertainty.independent_share(target.headline_metric) if uncertainty else 1
    worth *= float(sums.targets[-1]) / rows if split.counted else 1
    if not diagnosed.tally.tally.beats(findings.baseline, math.ceil(findings.rows * worth)):
        warnings.append(no_better_than_guessing(target))
    # A model's only column is meant to tell its target.
    fields = version.encoding.read_fields if len(version.encoding.fields) > 1 else ()
    if names := sums.errors.leaking(fields):
        each = f"column {listing(names)}" if len(names) == 1 else f"each of the columns {listing(names)}"
        warnings.append(
            f'{each} alone gives "{target.column}" away: leave it out if it is not known at the time of a prediction'
        )
    warnings += [
        f'column {listing([name])} gives "{target.column}" away for many rows: leave it out if it is not known at the '
        "time of a prediction"
        for name in sums.errors.partly_leaking(fields)
    ]
    background, reference = sums.survey.recorded(version.encoding, split.by.latest if split.by else None)
    return Profile(
        guess, background, findings, warnings, reference, ScoreCounts.of_tally(target, diagnosed.tally.tally)
    )


@dataclass(frozen=True)
class _ProfileSums:
    """The sums behind a `Profile`.

    `targets` is the weighted sum of the training rows' target, or of each class, and lastly of their weights.
    """

    targets: Array
    survey: Survey
    errors: GuessingErrors

    def __add__(self, other: "_ProfileSums") -> "_ProfileSums":
        return _ProfileSums(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class _SumProfile:
    """The job that makes a `_ProfileSums`."""

    version: Version
    split: Split
    rows: int

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> _ProfileSums | None:
        predictor, target = Predictor(self.version), self.split.target
        reservoir, targets = Reservoir(size := rows_that_fit(predictor, SAMPLE_ROWS)), np.zeros(1)
        for rows in chunks:
            training, validation = self.split.sides(rows)
            reservoir.add(with_roles(rows, self.split), training | validation)
            values, weights = target.read(rows)[training], self.split.weights(rows)[training]
            targets = targets + np.append(target.guess_sums(values, weights), weights.sum())
        if not reservoir.seen:
            return None
        # A leak needs many rows in one place. For the rest, the shards together make up one sample.
        sample, share = reservoir.sample(), reservoir.seen / self.rows
        own = taken(sample, np.arange(min(math.ceil(share * size), sample.count)))
        return _ProfileSums(
            targets,
            Survey.of(predictor, own, share, executor),
            GuessingErrors.of(predictor.encoding.read_fields, predictor.target, predictor.encoding.derived(sample)),
        )
