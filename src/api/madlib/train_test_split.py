"""`train_test_split`."""

from ...errors import UserError
from ...ports.postgres.madlib import tables
from ...ports.postgres.madlib.splits import TrainTestSplit
from ...values import invalid
from ..common import Call

_ROUNDING = 1e-12


def train_test_split(
    call: Call,
    *,
    source_table: str | None,
    output_table: str | None,
    train_proportion: float | str | None,
    test_proportion: float | str | None,
    grouping_cols: str | None,
    target_cols: str | None,
    with_replacement: bool | None,
    separate_output_tables: bool | None,
) -> None:
    train = _proportion("train_proportion", train_proportion)
    test = 1 - train if test_proportion is None else _proportion("test_proportion", test_proportion)
    if train + test > 1 + _ROUNDING and not with_replacement:
        raise UserError(
            f"the proportions {train} and {test} add up to more than 1",
            hint='Lower one, leave out "test_proportion", or sample with replacement.',
        )
    source = tables.existing(call.db, "source_table", source_table)
    split = TrainTestSplit(
        call.db, source, grouping_cols, target_cols, train=train, test=test, replace=bool(with_replacement)
    )
    (split.write_two if separate_output_tables else split.write_one)(output_table)


def _proportion(argument: str, value: float | str | None) -> float:
    """JSON has NaN and the infinities as strings."""
    if value is None or isinstance(value, str) or not 0 < value < 1:
        raise invalid(f'argument "{argument}"', value, "a number above 0 and below 1")
    return value
