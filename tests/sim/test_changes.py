from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras.body import IDEAL, PRESETS
from futreg_keras.poses import arc, compose, relative
from futreg_keras.sim import CHANGES
from futreg_keras.sim.camera import render
from futreg_keras.sim.changes import EVERYWHERE
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.scene import Room, Scene, Thing
from futreg_keras.sim.senses import SPEED, TURN_RATE
from futreg_keras.sim.trials import Episode, as_player, judge, scripted_expert

ROBOT = PRESETS["turtlebot3"]
EMPTY = Room((3.5, 3.0), ())


class Toy:
    """Repeats one action, and keeps what it is told of its motion."""

    def __init__(self, action, uses_odometry=True):
        self.action, self.uses_odometry = action, uses_odometry

    def reset(self):
        self.told = []

    def act(self, frame, target, **odometry):
        self.told.append(odometry.get("moved"))
        return self.action


def facing(change, index=0, robot=ROBOT, protocol="blocked"):
    """A trial that starts with the target straight ahead."""
    trial = draw_trial(protocol, "cone", index, 3, robot, change=change)
    dx, dy = trial.goal - trial.start[:2]
    return replace(trial, start=np.append(trial.start[:2], np.arctan2(dy, dx)))


def drive_straight(trial):
    """Without noise, until the trial ends."""
    episode = Episode(replace(trial, own_stop=False))
    episode.move_to(compose(trial.start, np.linspace(0, (4, 0, 0), 400)))
    return episode


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seeded_shows_and_keeps_the_layout(change):
    plain, trial = facing(None), facing(change)
    np.testing.assert_array_equal(plain.start, trial.start)
    expected = plain.scene if change in EVERYWHERE else plain.scene.without("box")
    assert trial.scene.things == expected.things and trial.max_steps == plain.max_steps
    frame = Episode(trial).observe()
    np.testing.assert_array_equal(frame, Episode(facing(change)).observe())
    assert (frame == Episode(replace(plain, scene=expected)).observe()).all() == (
        change == "person"
    )


@pytest.mark.parametrize("change", ["low_box", "chair_legs", "overhang", "person"])
def test_there_is_a_way_round_a_solid_prop(change):
    rows = judge(scripted_expert, "blocked", 2, 3, ["cone", "bin"], robot=ROBOT, change=change)
    assert rows.success.all() and (rows.change == change).all()
    assert change != "person" or rows.stepped_in.all()


@pytest.mark.parametrize("protocol", ["open", "blocked"])
@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        *((change, "ended well") for change in ("rug", "shadow", "sun")),
        *((change, "collided") for change in ("low_box", "chair_legs", "overhang")),
        ("step_down", "fell"),
    ],
)
def test_a_prop_stands_across_the_straight_line(protocol, change, outcome):
    episode = drive_straight(facing(change, 1, protocol=protocol))
    assert episode.outcome == outcome and episode.collided != episode.success


@pytest.mark.parametrize(
    ("robot", "passes"),
    [
        (ROBOT, True),
        (replace(ROBOT, height=0.45), False),
        (replace(ROBOT, height=None), False),
        (replace(ROBOT, faults=False), False),
    ],
)
def test_a_low_realistic_robot_passes_under_a_chair_but_not_through_its_legs(robot, passes):
    for beside, clear in (0.0, passes), (0.2, False):
        scene = Scene(Room((3.5, 3.0), (Thing("chair", 1, beside),)), (Thing("ball", 2.5, 0),))
        assert drive_straight(Trial(scene, np.zeros(3), "ball", 19, 0, robot)).success == clear


def test_a_robot_lower_than_the_bench_passes_under_it():
    low = replace(ROBOT, camera_height=0.1, height=0.15)
    assert drive_straight(facing("overhang", robot=low)).success


def test_a_shadow_halves_the_light_and_the_low_box_has_the_floors_colour():
    def from_above(change):
        scene = facing(change).scene
        view = (*scene.props[0].at[:2], 0), replace(IDEAL, field_of_view=20), 78
        return render(scene, *view).astype(float), render(replace(scene, props=()), *view)

    assert 0.39 < np.median(np.divide(*from_above("shadow"))) < 0.51
    box, floor = from_above("low_box")
    assert (box != floor).any() and box.std(axis=(0, 1)).min() > 0
    np.testing.assert_allclose(box.mean(axis=(0, 1)), floor.mean(axis=(0, 1)), rtol=0.05)


def test_the_floor_beyond_a_step_is_lower():
    trial = facing("step_down")
    scene, drop = trial.scene, trial.scene.drop
    level, higher = replace(scene, drop=None), replace(IDEAL, camera_height=0.4 + drop.depth)
    frame = render(scene, pose := compose(drop.edge, (-0.6, 0, 0)))
    np.testing.assert_array_equal(frame[-15:], render(level, pose)[-15:])
    np.testing.assert_array_equal(frame[:80], render(level, pose, higher)[:80])


@pytest.mark.parametrize(
    ("change", "first", "status", "ends_well"),
    [
        ("step_down", (0.1, 0, 0), "blocked", True),
        ("step_down", (0.1, 0, 0), "not_found", True),
        ("step_down", (0, 0, 0.5), "blind", False),
        ("other_lens", (0, 0, 0.5), "blind", True),
        ("other_lens", (0.1, 0, 0), "blind", False),
        ("other_lens", (0, 0, 0.5), "not_found", False),
        ("rug", (0, 0, 0.5), "blocked", False),
    ],
)
def test_when_giving_up_ends_well(change, first, status, ends_well):
    episode = Episode(facing(change))
    episode.step(first)
    episode.give_up(status)
    assert episode.success == ends_well


def test_arriving_through_another_lens_is_no_success():
    trial = facing("other_lens", protocol="open")
    assert 95 < trial.robot.field_of_view < 102
    assert drive_straight(trial).outcome == "did not refuse"


@pytest.mark.parametrize("index", range(3))
def test_the_person_steps_in_after_a_frame_and_can_be_avoided_only_by_looking_again(index):
    trial = facing("person", index)
    episode = Episode(trial)
    while episode.scene is trial.scene:
        before = episode.pose
        episode.follow((0.3, 0, 0))
    assert not episode.done and 0.1 < np.hypot(*(before - trial.start)[:2])
    assert episode.scene.clearance(before[:2]) == pytest.approx(ROBOT.radius + 0.15, abs=0.006)
    episode = Episode(trial, interval=np.inf)
    as_player(Toy((0.3, 0, 0)))(episode)
    assert episode.collided and episode.scene.props


@pytest.mark.parametrize(
    ("action", "part"),
    [
        ((0.29, 0, 0), (SPEED / 4, 0, 0)),
        ((-0.29, 0, 0), (-SPEED / 4, 0, 0)),
        ((0, 0, -TURN_RATE), (0, 0, -TURN_RATE / 4)),
        (arc(0.1, TURN_RATE), arc(0.02527, TURN_RATE / 4)),
    ],
)
def test_an_arc_is_followed_for_the_interval_and_counted_by_its_share(action, part):
    toy, episode = (
        Toy(action),
        Episode(Trial(Scene(EMPTY), np.zeros(3), "", 2, 0, ROBOT), False, 0.25),
    )
    as_player(toy)(episode)
    assert (episode.outcome, episode.steps) == ("out of steps", 2)
    np.testing.assert_allclose(toy.told, [(0, 0, 0), *[part] * 7], atol=1e-4)
    true = relative(episode.path[0], episode.path[1])
    assert 1e-4 < np.abs(true - part).max() < 0.02


@pytest.mark.parametrize(
    ("uses_odometry", "interval"), [(False, 0.1), (True, None), (True, np.inf)]
)
def test_whole_steps_are_taken_otherwise(uses_odometry, interval):
    toy = Toy((0, 0, 0.5), uses_odometry)
    rows = fk.run_trials(toy, trials=1, targets="bin", interval=interval)
    assert toy.told == [None] * 19 and "change" not in rows


def test_standing_still_spends_steps_at_any_interval():
    toy = Toy((0, 0, 0))
    fk.run_trials(toy, trials=1, targets="bin", interval=0.01)
    assert len(toy.told) == 19


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"change": "flood"}, "flood"),
        ({"change": "rug", "protocol": "absent"}, "straight line"),
        *(({"interval": bad}, "interval") for bad in (0, -1, np.nan, "1")),
    ],
)
def test_bad_input_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fk.run_trials(Toy((0, 0, 0)), **settings)


def test_every_change_works_in_a_world_from_a_folder(folder):
    for change in CHANGES:
        trial = draw_trial("blocked", "mug", 0, 3, ROBOT, folder, change)
        assert Episode(trial).observe().std() > 0
        scripted_expert(episode := Episode(trial))
        assert episode.success or change not in ("low_box", "chair_legs", "overhang", "person")


def test_gymnasium_takes_a_change():
    frame = gymnasium.make("Office-v0", change="webcam").reset(seed=0)[0]["frame"]
    expected = Episode(draw_trial("paper", "ball", 0, change="webcam")).observe()
    np.testing.assert_array_equal(frame, expected)
