import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truecast.spec.autoscaling import Autoscaling
from truecast_operator.scaling.autoscaler import total
from truecast_operator.scaling.policy import CAPACITY_SECONDS, SUSTAIN_SECONDS, Fleet, History, Load, Reading, decide

DELAY = 60


def simulate(loads, replicas=1, start_seconds=0, **spec):
    """Returns the replica count after each second. Each load is a number of requests, a Load or a function."""
    fields = {"minReplicas": 0, "maxReplicas": 8, "targetConcurrency": 10, "scaleDownDelaySeconds": DELAY}
    autoscaling, past = Autoscaling.model_validate(fields | spec), History()
    ready_at, history = [0] * replicas, []
    for now, load in enumerate(loads):
        fleet = Fleet(len(ready_at), sum(time <= now for time in ready_at))
        load = load(autoscaling, fleet) if callable(load) else load
        replicas, past = decide(autoscaling, fleet, load if isinstance(load, Load) else Load(load), past, now)
        ready_at = (ready_at + [now + start_seconds] * replicas)[:replicas]
        history.append(replicas)
    return history


def steps(history):
    return [replicas for replicas, _ in itertools.groupby(history)]


def test_a_load_step_gets_all_of_its_pods_in_one_decision_within_five_seconds():
    history = simulate([5] * 10 + [45] * 5)
    assert steps(history) == [1, 5]


def test_a_spike_shorter_than_a_few_seconds_starts_no_pod():
    assert steps(simulate(([5] * 10 + [70] * int(SUSTAIN_SECONDS)) * 10)) == [1]


def test_the_first_request_at_zero_starts_a_pod_at_once():
    assert simulate([0, 0, 1], replicas=0) == [0, 0, 1]


def test_starting_pods_count_as_capacity():
    assert steps(simulate([30] * 600, start_seconds=500)) == [1, 3]


def test_pods_stop_only_after_the_delay_and_then_all_together():
    history = simulate([40] * 10 + [0] * 100, replicas=4)
    assert steps(history) == [4, 0]
    assert history.index(0) == 9 + DELAY


def test_a_falling_load_keeps_what_the_last_delay_needed():
    assert steps(simulate([40] * 10 + [20] * 30 + [0] * 100, replicas=4)) == [4, 2, 0]


def test_a_request_between_two_readings_restarts_the_delay():
    assert steps(simulate(([0] * (DELAY - 2) + [Load(0, recent_work=True)]) * 5)) == [1]


@pytest.mark.parametrize("loads", [[19, 20, 21, 22] * 200, ([22] * 100 + [19] * 100) * 4])
def test_a_load_that_hovers_at_a_multiple_of_the_target_does_not_flap(loads):
    assert steps(simulate(loads, replicas=2)) == [2]


def clients(count, per_pod=4):
    """The requests that a pod has beyond `per_pod` wait."""

    def load(spec, fleet):
        share = count / max(fleet.ready, 1)
        reading = Reading(share, 0, waiting={spec.target_wait_seconds: max(share - per_pod, 0)})
        return total(spec, dict.fromkeys(map(str, range(fleet.ready)), reading), {}, ())

    return load


def test_the_pods_that_ended_the_waits_stay_until_the_load_falls():
    history = simulate([clients(12)] * 3000 + [clients(8)] * 100 + [clients(0)] * 100, start_seconds=180)
    assert steps(history[:3000]) == [1, 2, 3]
    assert steps(history[3000:]) == [3, 2, 0]


def test_what_the_waits_showed_starts_no_pod_and_is_forgotten():
    history = simulate([clients(12)] * 10 + [clients(20, per_pod=20)] * int(CAPACITY_SECONDS + DELAY))
    assert steps(history) == [1, 2, 3, 2]


def test_bursts_within_the_delay_do_not_flap():
    assert steps(simulate(([40] * 10 + [0] * 40) * 10)) == [1, 4]


def test_missing_data_never_scales_down_and_the_delay_starts_when_it_is_back():
    history = simulate([Load(0, complete=False)] * 1000 + [0] * 100, replicas=3)
    assert history.index(0) == 999 + DELAY
    assert steps(history) == [3, 0]


def test_missing_data_still_scales_up_on_what_is_known():
    assert simulate([Load(50, complete=False)] * 5, replicas=2)[-1] == 5


def test_a_slow_pod_is_not_stopped_before_it_is_ready_even_if_its_client_left():
    history = simulate([1] + [0] * 700, replicas=0, start_seconds=600)
    assert history.index(0) == 599 + DELAY


def test_a_new_leader_waits_a_whole_delay():
    assert simulate([0] * 100, replicas=5).index(0) == DELAY


@pytest.mark.parametrize(("replicas", "bounded"), [(1, 2), (9, 4)])
def test_new_bounds_apply_at_once(replicas, bounded):
    assert simulate([0], replicas, minReplicas=2, maxReplicas=4) == [bounded]


@given(st.lists(st.builds(Load, st.integers(0, 120), st.booleans(), st.booleans()), max_size=60), st.integers(0, 2))
def test_under_any_load_the_bounds_hold_and_no_recently_needed_pod_is_stopped(loads, min_replicas):
    history = simulate(loads, replicas=2, minReplicas=min_replicas, scaleDownDelaySeconds=5)
    assert all(min_replicas <= replicas <= 8 for replicas in history)
    for now, (before, after) in enumerate(itertools.pairwise([2, *history])):
        if after < before:
            for then in range(max(0, now - 4), now + 1):
                had = [2, *history][then]
                assert loads[then].complete or after >= had
                assert after >= min(had, math.ceil(loads[then].requests / 10))
