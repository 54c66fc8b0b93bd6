"""`create_study`, `drop_study`, `ask`, `tell` and `add_trial`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...errors import UserError, insufficient_privilege, listing
from ...modules.tuning import SIGNS, STRATEGIES, Search, Space, Trial, TrialRecord, checked, identity
from ...modules.tuning.search import DEFAULT_PLAN_SIZE
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import studies
from ...ports.postgres.catalog.studies import Study
from ...ports.postgres.catalog.writing import check_writable
from ...ports.postgres.tables.callbacks import ValidCallback
from ...values import choice, number, text, whole
from ..common import Call, Reader, arguments, required
from ..training import run_options

_MOST_AT_ONCE = 1000
_OF_THE_COST_MODEL = ("plan_size", "transfer_from")

READERS: dict[str, Reader] = {
    **{key: run_options.READERS[key] for key in ("patience", "stop_threshold", "time_budget")},
    "baseline": lambda what, value: value,
    "batch_size": partial(whole, high=_MOST_AT_ONCE),
    "min_improvement": number,
    "plan_size": whole,
    "seed": partial(whole, low=0),
    "transfer_from": text,
    "valid": text,
}


def create_study(
    call: Call, *, study: str | None, space: Any, strategy: str | None, direction: str | None, options: Any
) -> None:
    db, name, parsed = call.db, required("study", study), Space.parse(required("space", space))
    check_writable(db)
    if strategy is None:
        strategy = "model" if arguments.options(options, READERS).keys() & _OF_THE_COST_MODEL else "tpe"
    strategy = choice('argument "strategy"', strategy, STRATEGIES)
    chosen = read_options(db, options, parsed, strategy)
    # The first proposal is never used. It shows now, and not to some later asker, that there is one.
    valid = ValidCallback.find(db, chosen["valid"]) if "valid" in chosen else None
    Search(space=parsed, strategy="grid" if strategy == "grid" else "random", seed=0, valid=valid).ask([])
    definition = {"strategy": strategy, "direction": read_direction(direction), "space": space, "options": chosen}
    studies.create(db, name, definition)


def drop_study(call: Call, *, study: str | None, if_exists: bool | None) -> None:
    if if_exists and not studies.find(call.db, required("study", study)):
        call.db.say(f'study "{study}" does not exist, skipping')
    else:
        owned(call.db, study).drop()


def ask(call: Call, *, study: str | None, n: int | None) -> list[dict[str, Any]]:
    count, found = whole('argument "n"', 1 if n is None else n, high=_MOST_AT_ONCE), owned(call.db, study)
    search = search_of(found, found.options)
    found.lock()
    new = propose(search, found, found.records(), found.options, count)
    return [{"trial": trial, "config": record.config} for trial, record in zip(found.add(new), new, strict=True)]


def tell(call: Call, *, study: str | None, trial: int | None, value: float | str | None, error: str | None) -> None:
    owned(call.db, study).tell(required("trial", trial), checked(value) if error is None else error)


def add_trial(call: Call, *, study: str | None, config: Any, value: float | str | None) -> int:
    found = owned(call.db, study)
    Space.parse(found.space).check('argument "config"', required("config", config), complete=True)
    return found.add([TrialRecord(config=config, origin="added").finished(checked(value))])[0]


def owned(db: Database, name: str | None) -> Study:
    check_writable(db)
    return studies.owned(db, required("study", name))


def read_direction(given: str | None) -> str:
    # Either spelling, or the first three letters.
    spelt = {word: name for name in SIGNS for word in (name.replace("z", "s"), name[:3])}
    word = "minimize" if given is None else spelt.get(given.strip().lower(), given)
    return choice('argument "direction"', word, SIGNS)


def read_options(db: Database, given: Any, space: Space, strategy: str) -> dict[str, Any]:
    options = arguments.options(given, READERS)
    if strategy != "model" and (misplaced := [key for key in _OF_THE_COST_MODEL if key in options]):
        raise UserError(
            f'option "{misplaced[0]}" does not apply to strategy "{strategy}"', hint='Use the strategy "model".'
        )
    if "baseline" in options:
        space.check('option "baseline"', options["baseline"], complete=False)
    if "valid" in options:
        # Whoever asks later may have another search path.
        options["valid"] = ValidCallback.find(db, options["valid"]).function.text
    if "transfer_from" in options:
        earlier = studies.owned(db, options["transfer_from"])
        if not space.dimensions.keys() & earlier.space.keys():
            raise UserError(
                f'study "{earlier.name}" has no parameter in common with this one',
                detail=f"Its parameters are {listing(earlier.space)}.",
                hint="Transfer from a study of a like space.",
            )
    return options


def search_of(study: Study, options: Mapping[str, Any]) -> Search:
    if "valid" in options and options["valid"] == study.options.get("valid"):
        _check_trusted(study)
    earlier: list[Trial] = []
    if "transfer_from" in options:
        if source := studies.find(study.db, options["transfer_from"]):
            earlier = [record.trial(source.sign) for record in source.records()]
        else:
            study.db.say(f'study "{options["transfer_from"]}" is gone, so nothing is transferred from it')
    return Search(
        space=Space.parse(study.space),
        strategy=study.strategy,
        seed=options.get("seed", 0),
        valid=ValidCallback.find(study.db, options["valid"]) if "valid" in options else None,
        plan_size=options.get("plan_size", DEFAULT_PLAN_SIZE),
        earlier=earlier,
    )


def _check_trusted(study: Study) -> None:
    """The study's owner chose its function, and could have it do anything with a superuser's rights."""
    for row in study.db.read_catalog(
        "SELECT owner FROM {schema}.studies JOIN pg_roles ON rolname = owner "
        "WHERE study = $1 AND NOT rolsuper AND (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)",
        study.name,
    ):
        raise insufficient_privilege(
            f'a superuser cannot run the function "valid" of study "{study.name}"',
            detail=f'Role "{row["owner"]}" chose it.',
            hint="Use SET ROLE to act as that role.",
        )


def propose(
    search: Search, study: Study, records: Sequence[TrialRecord], options: Mapping[str, Any], count: int
) -> list[TrialRecord]:
    """Returns new records, which begin with the baseline if the study has not had it yet."""
    new = []
    if "baseline" in options and identity(options["baseline"]) not in (
        identity(record.config) for record in records if record.origin == "baseline"
    ):
        new.append(TrialRecord(config=options["baseline"], origin="baseline"))
    history = [record.trial(study.sign) for record in (*records, *new)]
    return new + [TrialRecord(config=config) for config in search.ask(history, count - len(new))]
