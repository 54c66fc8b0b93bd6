import threading

from pgfit.modules.deep_learning.search.slots import WorkerSlot, in_order


def test_a_worker_is_replaced_after_forty_networks_however_often_each_trains():
    stops = []
    lane = WorkerSlot(None, lambda: stops.append(number))
    for number in range(100):
        lane.admit(str(number))
        lane.admit(str(number))
    lane.close()

    assert stops == [40, 80, 99]


def test_a_job_knows_the_same_results_whichever_lane_finishes_first():
    seen, known, second_done = [], [], threading.Event()

    def jobs():
        for job in (lambda lane: second_done.wait(60) and "slow", lambda lane: second_done.set() or "fast", repr):
            known.append(list(seen))
            yield job

    for result in in_order([WorkerSlot(None, None), WorkerSlot(None, None)], jobs(), ahead=2):
        seen.append(result)

    assert known == [[], [], ["slow"]]
    assert seen[:2] == ["slow", "fast"]
