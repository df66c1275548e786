import numpy as np
import pandas as pd
import pytest

from futreg_keras.report import statistics
from scripts import interval_coverage as coverage


def test_one_seed_in_one_room_is_near_wilsons_interval(trials_from):
    trials = trials_from({"q": ["1" * 280 + "0" * 70]})
    assert statistics.interval(trials) == pytest.approx((80, 75.49, 83.85), abs=0.05)


def test_seeds_that_agree_are_not_more_trials(trials_from):
    one, three = (trials_from({"q": ["1" * 35 + "0"] * seeds}) for seeds in (1, 3))
    assert statistics.interval(three) == pytest.approx(statistics.interval(one))


@pytest.mark.parametrize(("protocol", "bound"), [("paper", 7.13), ("new_room", 27.75)])
@pytest.mark.parametrize("seeds", [1, 3])
def test_cells_at_the_ends_count_trials_or_rooms(trials_from, protocol, bound, seeds):
    none, every = (trials_from({"q": [digit * 50] * seeds}, protocol=protocol) for digit in "01")
    assert statistics.interval(none) == pytest.approx((0, 0, bound), abs=0.01)
    assert statistics.interval(every) == pytest.approx((100, 100 - bound, 100), abs=0.01)


def test_an_interval_always_holds_its_rate(trials_from):
    rng = np.random.default_rng(0)
    for _ in range(25):
        digits = rng.choice(["0", "1"], (rng.integers(1, 4), rng.integers(1, 12)))
        protocol = rng.choice(["paper", "new_room"])
        trials = trials_from({"q": [*map("".join, digits)]}, protocol=protocol)
        rate, low, high = statistics.interval(trials)
        assert 0 <= low <= rate + 1e-9 and rate - 1e-9 <= high <= 100 and low < high


@pytest.mark.parametrize("case", ["three seeds, ten rooms", "one seed, ten rooms", "three seeds"])
def test_intervals_cover_the_true_rate(case):
    assert coverage.covered(coverage.CASES[case], repeats=60) >= 0.88


def test_equal_models_are_rarely_told_apart():
    assert coverage.told_apart(coverage.CASES["three seeds, ten rooms"], repeats=40) <= 0.1


@pytest.mark.parametrize(
    ("a", "b", "lead", "p"),
    [
        (["1111111111"], ["1111000000"], 60, 1 / 32),  # as McNemar's exact test
        (["1111111111"], ["1111111110"], 10, 1),
        (["1100"], ["0011"], 0, 1),
        (["111111"] * 3, ["111000"] * 3, 50, 1 / 4),  # the same three trials, three times over
        (["000000"] * 3, ["111111"], -100, 1 / 32),
    ],
)
def test_paired_tests(trials_from, a, b, lead, p):
    result = statistics.compare(trials_from({"a": a}), trials_from({"b": b}))
    assert result == pytest.approx((lead, p))


def test_a_lead_from_one_seed_or_one_room_is_no_verdict(trials_from):
    lucky = trials_from({"a": ["1" * 200, "0" * 200, "0" * 200]})
    assert statistics.compare(lucky, trials_from({"b": ["0" * 200] * 3}))[1] > 0.3
    rooms = np.arange(200) // 20
    a, b = (trials_from({"a": [ones.ljust(200, "0")]}, room=rooms) for ones in ("1" * 20, ""))
    assert statistics.compare(a, b)[1] == 1


def test_version_1_rows_open_beside_newer_ones(trials_from):
    old = trials_from({"q": ["1" * 7]}, protocol="new_room")
    new = trials_from({"mine": ["1"]}, trial_seed=4, robot="turtlebot3", world="lab", room=9)
    both = statistics.complete(pd.concat([old, new]))
    assert both.room.tolist() == [1, 1, 1, 1, 1, 2, 2, 9]
    settings = both[["trial_seed", "robot", "world"]].drop_duplicates().to_numpy().tolist()
    assert settings == [[0, "ideal", "office"], [4, "turtlebot3", "lab"]]


def test_a_trial_counts_once(trials_from):
    trials = trials_from({"q": ["10"]})
    assert len(statistics.complete(pd.concat([trials, trials]))) == 2
    with pytest.raises(ValueError, match="two results"):
        statistics.complete(pd.concat([trials, trials_from({"q": ["11"]})]))
