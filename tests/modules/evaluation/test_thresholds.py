"""The counts behind `thresholds`, and the advice that a fit gives from them."""

import numpy as np
import pytest

from pgfit.modules.evaluation.thresholds import ScoreCounts, advice
from pgfit.modules.features.targets.classification import Classification

TARGET = Classification(column="y", type="text", labels=("bad", "good"), positive=1)


def counted(scores, actual):
    return ScoreCounts.of(TARGET, scores, actual * 1.0, ~actual * 1.0)


@pytest.fixture(scope="module")
def rare():
    random = np.random.default_rng(0)
    scores = random.beta(1, 30, 20_000)
    return scores, random.random(len(scores)) < scores


def test_counts_add_up_over_chunks_and_show_a_calibrated_model_as_such(rare):
    scores, actual = rare

    whole, added = counted(scores, actual), counted(scores[:70], actual[:70]) + counted(scores[70:], actual[70:])

    assert added.table(0.5) == whole.table(0.5)
    predicted, found = np.array(whole.calibration()).T
    assert found == pytest.approx(predicted, abs=0.025)
    assert whole.lift_curve()[-1] == (1, 1)


def test_a_threshold_inside_a_cell_has_no_confusion_matrix():
    counts = counted(np.array([0.12345, 0.9]), np.array([False, True]))

    assert counts.confusion(0.1234) is None
    assert counts.confusion(0.123).tolist() == [[0, 1], [0, 1]]
    assert counts.confusion(0.4567).tolist() == [[1, 0], [0, 1]]


def test_advice_is_about_the_rare_class_whichever_is_positive(rare):
    scores, actual = rare
    best = counted(scores, actual).best()

    assert f'"good". The best F1, {best.f1:.2g}, is at the threshold {best.threshold},' in advice(
        TARGET, counted(*rare)
    )
    assert 'flags 0% of the rare class "bad"' in advice(TARGET, counted(1 - scores, ~actual))
    assert advice(TARGET, counted(np.where(actual, 0.9, 0.1), actual)) is None
