import random

import numpy as np
import pytest

from pgfit.modules.related import candidates, outcomes, selection
from pgfit.modules.related.description import DAY, NAME_BYTES, fitted

COLUMNS = {"amount", "Kind"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("SUM(amount) < 10", "coalesce(SUM(amount), '0') < 10"),
        ("bool_or(a) FILTER (WHERE b = ')') OR x", "coalesce(bool_or(a) FILTER (WHERE b = ')'), false) OR x"),
        ("max('sum(a)') -- sum(b)", "max('sum(a)') -- sum(b)"),
    ],
)
def test_sums_of_no_rows_are_zero(given, expected):
    assert outcomes.with_empty_values(given) == expected


def test_an_outcome_is_parsed_with_the_precedence_of_sql():
    def tree(text):
        return outcomes.parse(text, COLUMNS)

    assert tree("1 + 2 * sum(o.amount) > 3 OR NOT count(*) = 0") == tree(
        "((1 + (2 * sum(amount))) > 3) OR (NOT (count(*) = 0))"
    )
    assert tree("""bool_or("Kind" NOT IN ('a', 'b'))""") == tree("""bool_or(NOT ("Kind" = 'a' OR "Kind" = 'b'))""")
    assert tree("sum(CASE WHEN amount BETWEEN 1 AND 2.5 THEN 1 END)::int").is_sound()


@pytest.mark.parametrize(
    "text", ["pg_sleep(1)", "count(other)", "(SELECT 1)", "sum(amount)::mine", "count(*) ## 1", "1e5"]
)
def test_what_is_beyond_the_grammar_is_not_stored(text):
    assert outcomes.parse(text, COLUMNS) is None


def test_any_text_gives_a_sound_tree_or_none():
    draws = random.Random(0)
    text = "count sum ( ) ( ) * , amount 1 'x' = + not in is null case when then else end :: int filter where ;"
    words = text.split()

    trees = [outcomes.parse(" ".join(draws.choices(words, k=draws.randint(0, 7))), COLUMNS) for _ in range(5000)]

    assert sum(tree is not None for tree in trees) > 50
    assert all(tree.is_sound() for tree in trees if tree)


def test_windows_follow_the_pace_and_a_busy_key_looks_back_less():
    weekly = candidates.Pace(moments=50, gap=7 * DAY, span=365 * DAY)
    busy = candidates.Pace(moments=100_000, gap=300, span=365 * DAY)

    assert (weekly.lookback(50_000), weekly.windows(None, 14 * DAY)) == (None, [7 * DAY, 14 * DAY, 30 * DAY, 90 * DAY])
    assert busy.lookback(300_000) == busy.windows(3 * 3600, 0)[-1] == 3 * 3600


def test_a_long_name_keeps_its_window():
    name = fitted("é" * 100, ", last 30 days")

    assert len(name.encode()) <= NAME_BYTES
    assert name.endswith("é, last 30 days")


def test_selection_keeps_the_signal_and_drops_copies_and_clocks():
    draws = np.random.default_rng(0)
    noise, times = draws.normal(size=(40, 2000)), np.arange(2000.0)
    target = noise[3] + noise[7] * noise[9] + times / 1000

    chosen = selection.choose([*noise, 2 * noise[3], times], [], target, classes=False, times=times, seed=0)

    assert {3, 7, 9} <= set(chosen) <= set(range(40))
    assert len(chosen) < 15


def test_a_running_total_is_kept_only_for_what_nothing_else_tells():
    draws = np.random.default_rng(0)
    noise, times = draws.normal(size=(10, 2000)), np.arange(2000.0)
    copy, telling = noise[0] + times / 1000, draws.normal(size=2000) + times / 1000
    target = noise[0] + noise[1] + telling

    chosen = selection.choose([*noise, copy, telling], [], target, classes=False, times=times, totals={10, 11}, seed=0)

    assert {0, 1, 11} <= set(chosen) - {10} == set(chosen)
