"""A base must pass a test before it drives, and the watchdog lets one with no timeout pass."""

import math
import runpy
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from futreg_keras.robot import watchdog
from futreg_keras.robot.rosbridge import RobotError


def twist(speed=0.0, turn_rate=0.0):
    return SimpleNamespace(
        linear=SimpleNamespace(x=speed, y=0.0), angular=SimpleNamespace(z=turn_rate)
    )


def assert_refused(server, connect, cause, degrees):
    robot = connect(server.address, armed=False, checked=True)
    with pytest.raises(RobotError, match=cause):
        robot.arm()
    assert not robot.armed and server.commands[-1:] in ([], [(0, 0)])
    assert np.abs(server.velocity).max() < 0.02 and not server.odometry[:2].any()
    assert abs(np.degrees(server.odometry[2])) < degrees


@pytest.mark.parametrize("command_timeout", [0.1, 1.0])
def test_a_sound_base_passes_and_faces_as_before(serve, connect, command_timeout):
    server = serve(command_timeout=command_timeout)
    assert connect(server.address, checked=True).armed
    np.testing.assert_allclose(server.odometry, 0, atol=0.025)
    assert np.abs(server.commands)[:, 0].max() == 0


@pytest.mark.parametrize("command_timeout", [3.0, math.inf])
def test_a_base_with_no_useful_timeout_is_refused(serve, connect, command_timeout):
    assert_refused(serve(command_timeout=command_timeout), connect, "timeout.*watchdog.py", 45)


def mirrored(pose):
    pose["orientation"]["z"] *= -1


def north_east_down(pose):
    yaw = np.pi / 2 - 2 * math.atan2(pose["orientation"]["z"], pose["orientation"]["w"])
    pose["orientation"] |= {"z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}


def speeds_only(pose):
    pose["orientation"] |= {"z": 0.0, "w": 1.0}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(mirrored, "reversed"), (north_east_down, "NED"), (speeds_only, "only speeds")],
)
def test_wrong_odometry_is_named_within_a_few_degrees(serve, connect, fault, cause):
    server = serve(command_timeout=0.5)

    def tamper(topic, message):
        if topic == "/odom":
            fault(message["pose"]["pose"])
        return message

    server.tamper = tamper
    assert_refused(server, connect, cause, degrees=6)


def test_late_odometry_is_refused(serve, connect):
    server = serve(command_timeout=0.5, odometry_delay=1.0)
    assert_refused(server, connect, "odometry is late", degrees=6)


def test_late_commands_are_refused(serve, connect):
    assert_refused(serve(command_timeout=0.5, command_delay=1.0), connect, r"take 1\.\d s", 6)


def test_motors_that_never_start_are_refused(serve, connect):
    assert_refused(serve(deadband=(0.2, 0.6)), connect, "too low for its motors", degrees=1)


def test_a_camera_that_is_already_frozen_is_refused(serve, connect):
    server = serve(command_timeout=0.5)
    server.episode.move_to = lambda pose: None
    assert_refused(server, connect, "frozen", degrees=25)


def test_the_watchdog_lets_a_base_with_no_timeout_pass(server, connect, monkeypatch):
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: server.time))
    dog, obey, roll = watchdog.Watchdog(), server._obey, server._roll

    def overhear(*velocity):
        dog.hear(twist(*velocity))
        obey(*velocity)

    def watch():
        if dog.must_stop():
            overhear(0.0, 0.0)
        roll()

    server._obey, server._roll = overhear, watch
    connect(server.address, checked=True).move((0.2, 0, 0))
    assert server.odometry[0] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("ros", ["1", "2"])
def test_the_watchdog_as_a_program_on_a_mock_of_ros(monkeypatch, ros, stamped):
    """Commands come for a second and cease. It is silent until then, and after its stops."""
    now, stops, topics = SimpleNamespace(seconds=0.0, hear=None), [], []
    kinds = SimpleNamespace(
        Twist=twist, TwistStamped=lambda *velocity: SimpleNamespace(twist=twist(*velocity))
    )
    kind = kinds.TwistStamped if stamped else kinds.Twist

    def wait(seconds):
        now.seconds += seconds
        if now.seconds < 1:
            now.hear(kind(0.0, 0.3))

    def publish(message):
        assert message == kind()
        stops.append(now.seconds)
        now.hear(message)

    def publisher(topic, message_type):
        topics.append((topic, message_type))
        return SimpleNamespace(publish=publish)

    def subscriber(topic, message_type, callback):
        topics.append((topic, message_type))
        now.hear = callback

    rospy = SimpleNamespace(
        init_node=lambda name: None,
        is_shutdown=lambda: now.seconds > 5,
        Publisher=lambda topic, kind, queue_size: publisher(topic, kind),
        Subscriber=subscriber,
    )
    node = SimpleNamespace(
        create_publisher=lambda kind, topic, depth: publisher(topic, kind),
        create_subscription=lambda kind, topic, callback, depth: subscriber(topic, kind, callback),
    )
    rclpy = SimpleNamespace(
        init=lambda: None,
        ok=lambda: now.seconds <= 5,
        create_node=lambda name: node,
        spin_once=lambda node, timeout_sec: wait(timeout_sec),
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, *(("rospy", rospy) if ros == "1" else ("rclpy", rclpy)))
        patch.setitem(sys.modules, "geometry_msgs.msg", kinds)
        clock = {"monotonic": lambda: now.seconds, "sleep": wait}
        patch.setitem(sys.modules, "time", SimpleNamespace(**vars(time) | clock))
        patch.setenv("ROS_VERSION", ros)
        patch.setattr(sys, "argv", ["watchdog.py", "--topic", "/go"] + ["--stamped"] * stamped)
        runpy.run_path(watchdog.__file__, run_name="__main__")
    assert topics == [("/go", kind)] * 2
    assert stops == pytest.approx([1.5, 1.55, 1.6], abs=0.06)
