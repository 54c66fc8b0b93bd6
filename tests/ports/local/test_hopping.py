"""Models that visit the segments in turn."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pgfit.modules.deep_learning.training.engine import Sums, TrainingState
from pgfit.modules.deep_learning.training.hopping import HoppingModel, hop, teams
from support.segments import settings
from support.softmax import check_hopping, pack_waves


class Diary:
    """An engine whose "weights" list the steps that a model has trained, and which takes `pace()` steps in a round."""

    def __init__(self, pace):
        self.pace, self.busy = pace, []

    def advance(self, work):
        self.busy.append(sum(state.step < stop for _, state, _, stop in work))
        results = []
        for _, state, source, stop in work:
            steps = range(state.step, min(state.step + self.pace(), stop))
            notes = [(source.segment, state.seed, step) for step in steps]
            results.append((replace(state, weights=[*state.weights, *notes], step=steps.stop), Sums()))
        return results


def travel(engine, models, sizes, passes):
    batches = [SimpleNamespace(segment=segment, steps=steps) for segment, steps in enumerate(sizes)]
    hopping = [
        HoppingModel(spec=None, state=TrainingState(weights=[], seed=100), batches=batches) for _ in range(models)
    ]
    ring = [segment for segment, steps in enumerate(sizes) if steps]
    for team in teams(hopping, len(ring)):
        assert len(team) < 2 * len(ring)
        hop(engine, team, ring, lambda model: model.passes < passes)
    return [model.state.weights for model in hopping]


@pytest.mark.parametrize("segments", range(1, 7))
def test_no_segment_is_idle_while_there_are_as_many_models(segments):
    for models in range(1, 20):
        engine = Diary(lambda: 5)

        travel(engine, models, [5] * segments, 3)

        assert engine.busy == [min(models, segments)] * 3 * max(models, segments)


def test_timing_changes_no_models_steps():
    chance = random.Random(0)
    for _ in range(100):
        sizes = [chance.randrange(7) for _ in range(chance.randrange(5))] + [3]

        diaries = travel(Diary(lambda: chance.randint(1, 4)), chance.randint(1, 12), sizes, 2)

        ring = [segment for segment, steps in enumerate(sizes) if steps]
        for place, diary in enumerate(diaries):
            route = ring[place % len(ring) :] + ring[: place % len(ring)]
            assert diary == [(s, 100 + s, p * sizes[s] + i) for p in range(2) for s in route for i in range(sizes[s])]


def test_a_hopped_model_equals_one_trained_on_the_shards_in_that_order(user, owner):
    with settings(owner, threads=2):
        user.run("BEGIN; SET LOCAL pgfit.segments = 3")
        try:
            check_hopping(user, pack_waves(user), "buffer_id % 3")
        finally:
            user.run("ROLLBACK")
