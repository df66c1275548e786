"""Driving without stopping: arcs that are replaced on the way, and all that must stop them."""

from collections import deque
from itertools import pairwise

import numpy as np
import pytest
from toy_robots import BASES, assert_stopped_for_good, eventually, shifted

from futreg_keras import poses
from futreg_keras.body import Robot
from futreg_keras.robot import base, ros_robot
from futreg_keras.robot.camera import FRESH_SECONDS
from futreg_keras.robot.rosbridge import RobotError

FORWARD = (0.3, 0, 0)
CAMERA = "/camera/image_raw/compressed"


def keep_following(robot, action=FORWARD, decisions=100):
    view = robot.look()
    for _ in range(decisions):
        view = robot.follow(action, view)
    return view


def track(server):
    """A list that gets the time, the odometry's pose and the velocity at each tick."""
    ticks, roll = [], server._roll

    def roll_and_note():
        roll()
        ticks.append((server.time, *server.odometry, *server.velocity))

    server._roll = roll_and_note
    return ticks


@pytest.mark.parametrize("kind", BASES)
def test_it_keeps_to_the_latest_arc_and_never_passes_its_end(serve, connect, monkeypatch, kind):
    monkeypatch.setattr(ros_robot, "FRESH_SECONDS", 60)
    server = serve(command_timeout=0.5, **BASES[kind])
    robot, ticks = connect(server.address, checked=True), track(server)
    arcs = poses.arc([0.3, 0.15, 0, 0.3], [-0.17, 0.52, -0.52, 0.35])
    for earlier, action in pairwise(arcs):
        view = keep_following(robot, earlier, decisions=6)
        start, end = view.pose, poses.compose(view.pose, action)
        ticks.clear()
        robot.follow(action, view)
        robot._motion.decided.set()  # lets the fast clock run
        robot._pursuit.result()
        dx, _, turn = poses.relative(end, np.array(ticks)[:, 1:4]).T
        if not action[0]:
            # A heavy base spends its commands on reversing the last turn, and so stops short.
            assert -0.02 < turn.min() < (0.5 if kind == "heavy" else 0.2)
            continue
        assert -0.08 < dx.max() < 0.005
        way = np.array(ticks)[:, 1:4]
        shares = np.linspace(0, 1, 100)
        arc = poses.compose(start, poses.arc(shares * np.hypot(*action[:2]), shares * action[2]))
        assert np.linalg.norm(way[:, None, :2] - arc[:, :2], axis=-1).min(1).max() < 0.03
    assert (np.abs(server.commands).max(axis=0) <= (0.15, 0.5)).all()


@pytest.mark.parametrize("kind", ["usual", "heavy"])
def test_any_changes_of_mind_are_no_fault_and_the_pose_is_the_frames(serve, connect, kind):
    server = serve(command_timeout=0.5, **BASES[kind])
    robot, ticks = connect(server.address, checked=True), track(server)
    rng, views = np.random.default_rng(0), [robot.look()]
    for action in rng.choice(Robot().candidates, 10).repeat(rng.integers(1, 6, 10), 0):
        views.append(robot.follow(action, views[-1]))
    _, places, times = map(np.array, zip(*views, strict=True))
    true = poses.interpolate(times, np.array(ticks)[:, 0], np.array(ticks)[:, 1:4])
    assert np.abs(poses.relative(places, true)).max() < 0.005
    assert np.median(np.diff(times)) < 1 / 3


def test_short_arcs_get_past_a_deadband(serve, connect):
    server = serve(command_timeout=0.5, **BASES["deadband"])
    robot = connect(server.address, checked=True)
    keep_following(robot, poses.arc(0.04, 0.1), decisions=30)
    assert server.odometry[0] > 0.05


def test_a_late_decision_stops_the_base_until_the_next(server, connect):
    robot = connect(server.address)
    view = keep_following(robot, decisions=5)
    assert server.velocity[0] > 0.1
    eventually(lambda: not server.velocity.any())
    assert server.odometry[0] - view.pose[0] < 0.15 * (FRESH_SECONDS + 0.1)
    stopped_at = server.odometry[0]
    view = robot.follow(FORWARD, view)  # The robot has moved since that frame.
    assert robot.armed and server.odometry[0] == stopped_at
    for _ in range(3):
        view = robot.follow(FORWARD, view)
    assert server.velocity[0] > 0.1


def test_a_computer_that_is_always_late_still_gets_on(server, connect):
    robot = connect(server.address)
    view = robot.look()
    eventually(lambda: server.time > view.time + 1.5 * FRESH_SECONDS)
    robot.follow(FORWARD, view)
    eventually(lambda: server.odometry[0] > 0.03 and not server.velocity.any())
    assert server.odometry[0] < 0.1


def test_frames_that_are_always_late_are_driven_by_in_hops(server, connect):
    queue = deque(maxlen=7)  # over a second of frames
    server.tamper = on(CAMERA, lambda message: queue.append(message) or queue[0])["tamper"]
    view = keep_following(connect(server.address), decisions=3)
    assert 0.1 < server.odometry[0] < 0.3 and view.pose[0] == pytest.approx(server.odometry[0])


def test_the_zero_action_stops_it_at_once(server, connect):
    robot = connect(server.address)
    view = keep_following(robot, decisions=5)
    sent = len(server.commands)
    robot.follow((0, 0, 0), view)
    assert not np.any(server.commands[sent + 1 :]) and robot.armed


def test_an_action_that_is_no_arc_is_run_whole(server, connect):
    robot = connect(server.address)
    view = robot.follow((0.1, 0.1, 0), robot.look())
    np.testing.assert_allclose(view.pose, (0.1, 0.1, 0), atol=0.025)


def on(topic, change):
    return {"tamper": lambda name, message: change(message) if name == topic else message}


def placed_at(x):
    def change(message):
        message["pose"]["pose"]["position"]["x"] = x
        return message

    return on("/odom", change)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (on(CAMERA, lambda _: None), f"{CAMERA} went stale"),
        (on("/odom", lambda _: None), "/odom went stale"),
        (on(CAMERA, lambda message: shifted(message, 100)), "ahead of those on /odom"),
        (placed_at(5.0), "jumped"),
        (placed_at(None), "not valid"),
        ({"odometry_delay": 1.2}, "odometry is late"),
        ({"stuck": True}, "wheels are stuck"),
    ],
    ids=["camera", "odometry", "clock", "jump", "nan", "late", "stuck"],
)
def test_a_fault_on_the_way_stops_it(server, connect, monkeypatch, fault, cause):
    monkeypatch.setattr(base, "CONFIRM_SECONDS", 0.0)
    robot = connect(server.address, timeout=2.0)
    server.when_moving = lambda: vars(server).update(fault)
    with pytest.raises(RobotError, match=cause):
        keep_following(robot)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.25


def test_a_frozen_picture_stops_it(server, connect):
    server.episode.move_to = lambda pose: None
    robot = connect(server.address)
    with pytest.raises(RobotError, match="frozen"):
        keep_following(robot)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.35


def test_commands_that_come_to_lag_on_the_way_are_a_fault(server, connect):
    robot = connect(server.address)
    view = keep_following(robot, decisions=5)
    server.command_delay = 1.5
    with pytest.raises(RobotError, match="overshot"):
        for _ in range(20):
            view = robot.follow((0, 0, 0.5), view)
    assert_stopped_for_good(server, robot)


def test_a_reversed_base_is_found_in_its_first_centimetres_after_a_turn(server, connect):
    robot, obey = connect(server.address), server._obey
    server._obey = lambda speed, turn_rate: obey(-speed, turn_rate)
    view = keep_following(robot, (0, 0, 0.5), decisions=5)
    with pytest.raises(RobotError, match="reversed"):
        for _ in range(20):
            view = robot.follow(FORWARD, view)
    assert np.hypot(*server.odometry[:2]) < 0.07


def test_a_fault_stops_it_while_the_caller_is_busy_and_is_raised_on_closing(server, connect):
    robot = connect(server.address)
    keep_following(robot, decisions=3)
    server.when_moving = lambda: setattr(server, "odometry", server.odometry + 5)
    eventually(lambda: not robot.armed and not server.velocity.any())
    with pytest.raises(RobotError, match="jumped"):
        robot.close()


@pytest.mark.parametrize("megabits", [8, 5])
def test_frames_stay_fresh_on_a_slow_link(serve, slow_link, connect, megabits):
    """At ten a second, these frames would need 9 Mbit/s."""
    server = serve(fast=False, camera_rate=20, command_timeout=0.5)
    server.tamper = lambda topic, message: message | {"padding": "x" * 110_000 * (topic == CAMERA)}
    robot = connect(slow_link(server, megabits), checked=megabits == 5, timeout=2.0)
    view, ages = robot.look(), []
    for _ in range(15):
        view = robot.follow(FORWARD, view)
        ages.append(server.time - view.time)
    assert np.median(ages) < 0.35


def test_a_link_too_slow_for_one_frame_is_named(serve, slow_link, connect):
    server = serve(fast=False, camera_rate=20)
    server.tamper = lambda topic, message: message | {"padding": "x" * 110_000 * (topic == CAMERA)}
    with pytest.raises(RobotError, match="link is too slow"):
        robot = connect(slow_link(server, 0.7), armed=False, timeout=1.0)
        for _ in range(10):
            robot.look()
