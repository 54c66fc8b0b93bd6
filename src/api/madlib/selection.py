"""`load_model_selection_table`, `generate_model_configs` and `hyperband_schedule`."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from ...errors import UserError, shorten
from ...modules.deep_learning.madlib.configurations import Configuration, cross_product
from ...modules.deep_learning.madlib.grids import Grid
from ...modules.tuning import hyperband
from ...ports.postgres.bridge import Database, Sql
from ...ports.postgres.madlib import NewSelection, Selection, architectures, tables
from ...ports.postgres.madlib.selections import Sources
from ...ports.postgres.tables import objects
from ...values import invalid, whole
from ..common import Call, required
from . import common


def load_model_selection_table(
    call: Call,
    *,
    model_arch_table: str | None,
    model_selection_table: str | None,
    model_id_list: list[Any] | None,
    compile_params_list: list[Any] | None,
    fit_params_list: list[Any] | None,
    object_table: str | None,
) -> None:
    db = call.db
    sources, ids = sources_of(model_arch_table, object_table), model_ids(db, model_arch_table, model_id_list)
    output = NewSelection(db, model_selection_table)
    lists = _listed("compile_params_list", compile_params_list, str), _listed("fit_params_list", fit_params_list, str)
    configurations = cross_product(ids, *lists)
    _check(call, sources, configurations)
    output.write(sources, configurations)


def generate_model_configs(
    call: Call,
    *,
    model_arch_table: str | None,
    model_selection_table: str | None,
    model_id_list: list[Any] | None,
    compile_params_grid: str | None,
    fit_params_grid: str | None,
    search_type: str | None,
    num_configs: int | None,
    random_state: int | None,
    object_table: str | None,
) -> None:
    db, count = call.db, _count(search_type, num_configs, random_state)
    sources = sources_of(model_arch_table, object_table)
    grid = grid_of(model_ids(db, model_arch_table, model_id_list), compile_params_grid, fit_params_grid)
    output = Selection.to_extend(db, model_selection_table) or NewSelection(db, model_selection_table)
    taken: set[Configuration] = set()
    if isinstance(output, Selection):
        sources, taken = output.shared_sources(db, sources), set(output.configurations.values())
    new = grid.product() if count is None else grid.sample(count, seed_of(random_state), taken)
    added = [configuration for configuration in new if configuration not in taken]
    _check(call, sources, grid.covering_set() + added)
    if len(added) < (count or len(new)):
        db.say(f"the grids have only {len(added)} configurations to add")
    if isinstance(output, Selection):
        output.extend(db, sources, added)
    else:
        output.write(sources, added)


def hyperband_schedule(
    call: Call, *, schedule_table: str | None, r: int | None, eta: int | None, skip_last: int | None
) -> None:
    db, rungs = call.db, hyperband.schedule(required("r", r), 3 if eta is None else eta, skip_last or 0)
    (output,) = tables.output_names(db, "schedule_table", schedule_table)
    rows: list[dict[str, tables.Cell]] = [
        {
            "s": ("int4", r.bracket),
            "i": ("int4", r.index),
            "n_i": ("int4", r.configurations),
            "r_i": ("int4", r.resource),
        }
        for r in rungs
    ]
    tables.create_keyed(db, output.sql, rows, Sql("UNIQUE (s, i)"))


def sources_of(model_arch_table: str | None, object_table: str | None) -> Sources:
    return Sources(
        model_arch_table=tables.given("model_arch_table", model_arch_table), object_table=object_table or None
    )


def model_ids(db: Database, model_arch_table: str | None, given: list[Any] | None) -> list[int]:
    ids = sorted(set(_listed("model_id_list", given, int)))
    architectures.check_ids(db, model_arch_table, ids)
    return ids


def grid_of(ids: Sequence[int], compile_params_grid: str | None, fit_params_grid: str | None) -> Grid:
    fit_grid = (fit_params_grid or "").strip() or "{}"
    return Grid(ids, required("compile_params_grid", compile_params_grid), fit_grid)


def seed_of(random_state: int | None) -> int:
    return secrets.randbits(32) if random_state is None else random_state % 2**32


def _count(search_type: str | None, num_configs: int | None, random_state: int | None) -> int | None:
    """Returns how many configurations to draw, or None for the whole grid."""
    word = (search_type or "").strip().lower()
    if "grid".startswith(word):
        if (num_configs, random_state) != (None, None):
            raise UserError(
                'a grid search takes neither "num_configs" nor "random_state"',
                hint="Leave them out, or use the search_type 'random'.",
            )
        return None
    if not "random".startswith(word):
        raise UserError(f'unknown search_type "{shorten(word)}"', hint="Use 'grid' or 'random'.")
    return whole('argument "num_configs"', required("num_configs", num_configs))


def _listed(argument: str, given: list[Any] | None, kind: type) -> list[Any]:
    items = required(argument, given)
    if not items or not all(isinstance(item, kind) for item in items):
        raise invalid(f'argument "{argument}"', items, "a flat array of one element or more, with no NULL")
    return items


def _check(call: Call, sources: Sources, configurations: Iterable[Configuration]) -> None:
    """Refuses any string that fit would refuse whatever the network. Keras is asked last, since it is slow to load."""
    db, texts = call.db, [(own.compile_params, own.fit_params) for own in configurations]
    object_table = objects.named(db, sources.object_table)
    compiles = [objects.resolved(common.complete_compile_params(text), object_table) for text in dict(texts)]
    for text in dict.fromkeys(fit for _, fit in texts):
        common.fit_params(db, text)
    for compile in compiles:
        call.keras.check(compile)
