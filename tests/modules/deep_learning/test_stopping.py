"""Which epoch's weights a run keeps."""

import pytest

from pgfit.modules.deep_learning.parameters import EarlyStopping, parse_compile_params
from pgfit.modules.deep_learning.training.stopping import Monitor


@pytest.mark.parametrize(
    ("unsettled", "losses", "kept"),
    [(0, [0.3, 0.4, 0.5], 1), (1, [0.3, 0.4, 0.5], 2), (1, [0.3, 0.5, 0.4], 3), (1, [0.3], 1)],
)
def test_an_unsettled_epoch_is_kept_only_if_no_other_follows(unsettled, losses, kept):
    monitor = Monitor(EarlyStopping(patience=9), parse_compile_params(None), unsettled_epochs=unsettled)

    for epoch, loss in enumerate(losses, 1):
        monitor.observe(epoch, {"loss": loss}, [epoch])

    assert (monitor.marks.best_epoch, monitor.best_weights) == (kept, [kept])


def test_patience_counts_from_the_end_of_the_unsettled_epochs():
    monitor, stops = Monitor(EarlyStopping(patience=2), parse_compile_params(None), unsettled_epochs=3), []

    for epoch in range(1, 7):
        monitor.observe(epoch, {"loss": epoch}, [epoch])
        stops.append(monitor.exhausted)

    assert (stops, monitor.best_weights) == ([False] * 5 + [True], [4])
