import numpy as np
import pytest

from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.run import Run
from futreg_keras.poses import arc, compose, relative

# Seconds, metres and degrees a frame.
RATES = {"video": (1 / 30, 0.01, 1), "simulated": (0.1, 0.03, 3), "drive": (2.0, 0.3, 30)}


def wander(rate, seed, count=200):
    """Stretches of driving, standing and turning on the spot, with odometry noise."""
    seconds, metres, degrees = RATES[rate]
    rng = np.random.default_rng(seed)
    poses = [np.array([3.0, -2.0, 3.0])]
    while len(poses) < count:
        step = arc(rng.choice([0, 0.5, 1]) * metres, rng.choice([-1, 0, 1]) * np.radians(degrees))
        for _ in range(rng.integers(1, 15)):
            poses.append(compose(poses[-1], step * rng.normal(1, 0.05, 3)))
    times = 1.7e9 + np.cumsum(seconds * rng.uniform(0.5, 1.5, count))
    return np.array(poses[:count]) + rng.normal(0, 1e-4, (count, 3)), times


def make(poses, times=None, **fields):
    return Run(np.zeros((len(poses), 2, 2, 3), np.uint8), poses, times, **fields)


def starts(poses, times=None):
    return [segment.start for segment in make(poses, times).segments()]


@pytest.mark.parametrize("rate", RATES)
def test_an_unbroken_run_is_one_plausible_segment_at_any_rate(rate):
    for seed in range(40):
        poses, times = wander(rate, seed, count=[200, 20, 6][seed % 3])
        unwrapped = np.c_[poses[:, :2], np.unwrap(poses[:, 2]) + 2 * np.pi]
        for clock in times, None:
            assert starts(poses, clock) == [0], seed
            check_plausible(poses, clock)
            check_plausible(unwrapped, clock)


@pytest.mark.parametrize("rate", RATES)
def test_gaps_jumps_and_resets_start_segments(rate):
    for seed in range(10):
        poses, times = wander(rate, seed)
        times[50:] += 10 * RATES[rate][0] + 0.5
        poses[100:, 0] += 2
        poses[150:] = relative(poses[150], poses[150:])
        assert starts(poses, times) == [0, 50, 100, 150], seed
        assert starts(poses) == [0, 100, 150], seed


@pytest.mark.parametrize("step, count", [(0.03, 8), (0.3, 4)])
def test_a_reset_close_to_the_origin_is_found(step, count):
    leg = np.arange(count)[:, None] * [step, 0, 0]
    assert starts(np.concatenate([leg, leg])) == [0, count]


def test_a_jump_in_yaw_alone_and_a_jump_at_rest_are_found():
    poses = np.ones((20, 3))
    poses[8:, 2] += 1.5
    poses[14:, 0] += 1
    assert starts(poses) == [0, 8, 14]


def test_skipped_frames_and_a_change_of_rate_are_no_gap():
    times = np.r_[np.arange(0, 5, 0.05), np.arange(5.3, 8, 0.05), np.arange(8, 30)]
    assert starts(times[:, None] * [0.3, 0, 0], times) == [0]


def test_a_cut_keeps_its_breaks_and_metres_leave_jumps_out():
    poses = np.arange(30)[:, None] * [0.1, 0, 0]
    poses[20:, 1] = 9
    run = make(poses, breaks=(10,))
    assert run.cut(5, 25).segments() == [slice(0, 5), slice(5, 15), slice(15, 20)]
    assert run.metres() == pytest.approx(2.7)
    assert make(poses[:1]).segments() == [slice(0, 1)]


@pytest.mark.parametrize("rate", RATES)
def test_degrees_are_refused(rate):
    for seed in range(20):
        poses, times = wander(rate, seed)
        for clock in times, None:
            with pytest.raises(ValueError, match="degrees"):
                check_plausible(poses * [1, 1, 180 / np.pi], clock)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"frames": np.zeros((3, 2, 2, 3))}, "uint8"),
        ({"frames": np.zeros((3, 2, 2), np.uint8)}, "RGB"),
        ({"poses": np.zeros((2, 3))}, "3 frames need `poses`"),
        ({"poses": [[0, 0, 0], [0, np.nan, 0], [0, 0, 0]]}, "NaN or infinite at frame 1"),
        ({"times": [0, 1]}, "3 frames need `times`"),
        ({"times": [0, 2, 1]}, "backwards at frame 2"),
        ({"breaks": (3,)}, "breaks"),
    ],
)
def test_a_run_refuses_bad_fields(change, cause):
    fields = {"frames": np.zeros((3, 2, 2, 3), np.uint8), "poses": np.zeros((3, 3))}
    with pytest.raises(ValueError, match=cause):
        Run(**fields | change)
