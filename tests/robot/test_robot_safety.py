"""Whatever goes wrong, the robot is told to stop and takes no further command."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque

import numpy as np
import pytest
from toy_robots import assert_stopped_for_good, eventually, shifted

from futreg_keras.robot import base
from futreg_keras.robot.rosbridge import RobotError, Rosbridge

FORWARD = (0.3, 0, 0)
CAMERA = "/camera/image_raw/compressed"
SHORT = 2.0  # a timeout that is quick to wait for, and longer than a busy machine's pauses

# The bridge is a process of its own between the client and the base, to be killed or frozen.
RELAY = """
import asyncio, sys

async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def relay(reader, writer):
    from_base, to_base = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, to_base), copy(from_base, writer))

async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print("ws://%s:%d" % server.sockets[0].getsockname(), flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


@pytest.fixture
def bridge_to(cleanup):
    def start(server):
        command = [sys.executable, "-c", RELAY, server.address.rpartition(":")[2]]
        process = cleanup.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        )
        cleanup.callback(process.kill)
        address = process.stdout.readline().strip()
        assert address.startswith("ws://127.0.0.1:")
        return process, address

    return start


@pytest.fixture
def impatient(monkeypatch):
    """Gives up at once on a stop that cannot be confirmed."""
    monkeypatch.setattr(base, "CONFIRM_SECONDS", 0.0)


def test_an_unarmed_robot_is_sent_nothing(server, connect):
    robot = connect(server.address, armed=False)
    robot.look()
    with pytest.raises(RobotError, match="not armed"):
        robot.move(FORWARD)
    robot.close()
    assert server.commands == []


def test_server_killed(serve, bridge_to, connect):
    server = serve(command_timeout=0.5)
    bridge, address = bridge_to(server)
    robot = connect(address)
    server.when_moving = bridge.kill
    with pytest.raises(RobotError, match="STOP NOT CONFIRMED.*Lost the connection"):
        robot.move(FORWARD)
    assert not robot.armed
    eventually(lambda: not server.velocity.any())
    assert server.commands[-1] != (0, 0)  # no stop could reach it: the base's timeout did that
    with pytest.raises(RobotError, match="No rosbridge answers"):
        robot.arm()


def test_a_stop_outlasts_a_dropout(server, bridge_to, connect):
    bridge, address = bridge_to(server)
    with connect(address, timeout=SHORT) as robot:
        robot.look()

        def drop_out():
            bridge.send_signal(signal.SIGSTOP)
            threading.Timer(2.5, bridge.send_signal, [signal.SIGCONT]).start()

        server.when_moving = drop_out
        with pytest.raises(RobotError, match="^The bridge is stalled|^/odom went stale"):
            robot.move(FORWARD)
        assert server.commands[-1] == (0, 0) and server.velocity[0] < 0.01


def test_a_stop_that_cannot_get_through_is_reported(server, bridge_to, connect, impatient, caplog):
    bridge, address = bridge_to(server)
    robot = connect(address, timeout=SHORT)
    server.when_moving = lambda: bridge.send_signal(signal.SIGSTOP)
    with pytest.raises(RobotError, match="STOP NOT CONFIRMED"):
        robot.move(FORWARD)
    assert not robot.armed and server.velocity.any() and "NOT CONFIRMED" in caplog.text


def test_a_stop_that_is_lost_is_sent_again(server, connect):
    robot, obey, lost = connect(server.address), server._obey, iter(range(5))

    def lose_stops(speed, turn_rate):
        if speed or not server.velocity.any() or next(lost, None) is None:
            obey(speed, turn_rate)

    server._obey = lose_stops
    server.when_moving = lambda: threading.Thread(target=robot.disarm).start()
    with pytest.raises(RobotError, match="disarmed"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert next(lost, None) is None


def test_the_simulated_bridge_drops_what_waits_at_a_hang_up(server):
    hung_up = threading.Event()
    server.before_request = lambda request: hung_up.wait()
    link = Rosbridge(server.address, "/cmd_vel", "geometry_msgs/Twist", 30)
    link.send("advertise", type="geometry_msgs/Twist")
    link.send("publish", msg={"linear": {"x": 0.1}, "angular": {"z": 0.0}})
    link.close()
    time.sleep(0.5)
    hung_up.set()
    time.sleep(0.2)
    assert server.commands == []


def test_a_bridge_that_is_always_slow_adds_no_distance(serve, connect):
    server = serve(fast=False, command_timeout=0.5)
    server.before_request = lambda request: time.sleep(0.15)
    connect(server.address).move((0.15, 0, 0))
    assert server.odometry[0] == pytest.approx(0.15, abs=0.05)


def test_a_stalled_bridge_gets_no_backlog(serve, connect):
    server, stalled_at = serve(fast=False, command_timeout=0.5), []
    robot = connect(server.address, timeout=SHORT)

    def stall(request):
        server.before_request = lambda request: None
        stalled_at.append(len(server.commands))
        time.sleep(SHORT)

    server.when_moving = lambda: setattr(server, "before_request", stall)
    with pytest.raises(RobotError, match="^The bridge is stalled"):
        robot.move((0.15, 0, 0))
    assert_stopped_for_good(server, robot)
    assert np.any(server.commands[stalled_at[0] :], axis=1).sum() == 1
    assert server.odometry[0] < 0.15


@pytest.mark.parametrize("late", ["odometry_delay", "command_delay"])
def test_a_second_of_lag_is_a_fault_and_adds_no_turn(server, connect, late):
    robot = connect(server.address)
    setattr(server, late, 1.0)
    in_force = server.time + 1.1
    eventually(lambda: server.time > in_force)
    with pytest.raises(RobotError, match="odometry is late"):
        robot.move((0, 0, np.radians(17)))
    assert_stopped_for_good(server, robot)
    assert np.degrees(server.odometry[2]) < 20


def test_odometry_that_falls_behind_in_mid_step(serve, connect):
    server = serve(fast=False, deadband=(0, 0))
    robot = connect(server.address, timeout=SHORT, max_speed=0.1)
    server.when_moving = lambda: setattr(server, "odometry_delay", 1.2)
    with pytest.raises(RobotError, match="odometry is late"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.25


@pytest.mark.parametrize("action", [(0.15, 0, 0), (0, 0, 0.3)])
def test_overshoot_is_a_fault(server, connect, action):
    robot = connect(server.address)
    server.when_moving = lambda: setattr(server, "command_delay", 1.2)
    with pytest.raises(RobotError, match="overshot"):
        robot.move(action)
    assert_stopped_for_good(server, robot)


@pytest.mark.parametrize("topic", [CAMERA, "/odom"])
@pytest.mark.parametrize("repeats", [False, True], ids=["silent", "repeating"])
def test_camera_or_odometry_stale_in_mid_step(serve, connect, impatient, topic, repeats):
    server = serve(fast=False, deadband=(0, 0))
    robot = connect(server.address, timeout=SHORT, max_speed=0.02)
    last = {}

    def hang(name, message):
        if name != topic:
            return message
        return last.setdefault(name, message) if repeats else None

    server.when_moving = lambda: setattr(server, "tamper", hang)
    with pytest.raises(RobotError, match=f"{topic} went stale"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.25


def test_a_camera_that_fell_silent_between_steps_prevents_the_next(server, connect):
    robot = connect(server.address, timeout=SHORT)
    server.tamper = lambda topic, message: None if topic == CAMERA else message
    time.sleep(1.5 * SHORT)
    with pytest.raises(RobotError, match="stale"):
        robot.move(FORWARD)
    assert not np.any(server.commands)


def test_late_frames_are_passed_over_for_one_taken_after_the_move(server, connect):
    robot = connect(server.address, image_topic="/camera/image_raw")
    queue = deque(maxlen=20)  # four seconds of frames

    def delay(topic, message):
        if topic == "/odom":
            return message
        queue.append(message)
        return queue[0]

    server.tamper = delay
    robot.move(FORWARD)
    frame = robot.look().frame
    assert frame[0, 0, 1] == round(100 * server.episode.pose[0]) > 20


@pytest.mark.parametrize(("seconds", "word"), [(100, "ahead of"), (-100, "behind")])
def test_a_camera_on_another_clock_is_refused(serve, connect, seconds, word):
    server = serve(fast=False, deadband=(0, 0))
    server.tamper = lambda topic, message: shifted(message, seconds * (topic == CAMERA))
    with pytest.raises(RobotError, match=f"{word} those on /odom"):
        connect(server.address, timeout=SHORT).look()


@pytest.mark.parametrize("action", [FORWARD, (0, 0, 0.5)])
def test_wheels_stuck(server, connect, action):
    robot = connect(server.address)
    server.when_moving = lambda: setattr(server, "stuck", True)
    with pytest.raises(RobotError, match="wheels are stuck"):
        robot.move(action)
    eventually(lambda: server.commands[-1] == (0, 0))
    server.stuck = False
    assert_stopped_for_good(server, robot)
    assert np.any(server.commands, axis=1).sum() < 60  # three seconds of them


def test_odometry_that_hangs_while_its_clock_crawls(serve, connect, impatient):
    server = serve(fast=False, deadband=(0, 0))
    robot = connect(server.address, timeout=SHORT, max_speed=0.02)
    hung = {}

    def crawl(topic, message):
        if topic != "/odom":
            return message
        first = hung.setdefault(topic, message)
        first["header"]["stamp"]["nanosec"] += 1000
        return first

    server.when_moving = lambda: setattr(server, "tamper", crawl)
    with pytest.raises(RobotError, match="odometry is late|NOT CONFIRMED"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)


def test_a_base_that_wants_the_other_twist_than_was_set_is_named(serve, connect):
    robot = connect(serve(stamped_commands=True).address, stamped_commands=False)
    with pytest.raises(RobotError, match="/cmd_vel with stamped_commands=False"):
        robot.move(FORWARD)


def test_a_base_that_drives_the_wrong_way(server, connect):
    robot = connect(server.address)
    obey = server._obey
    server._obey = lambda speed, turn_rate: obey(-speed, turn_rate)
    with pytest.raises(RobotError, match="reversed"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] > -0.07


@pytest.mark.parametrize(("x", "cause"), [(-5.0, "jumped"), (5.0, "jumped"), (None, "not valid")])
def test_odometry_reset_or_nan_in_mid_step(server, connect, impatient, x, cause):
    robot = connect(server.address)

    def corrupt(topic, message):
        if topic == "/odom":
            message["pose"]["pose"]["position"]["x"] = x
        return message

    server.when_moving = lambda: setattr(server, "tamper", corrupt)
    with pytest.raises(RobotError, match=cause):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)


def test_a_robot_that_something_else_drives_is_not_trusted(server, connect, impatient):
    robot = connect(server.address)
    obey = server._obey
    server._obey = lambda *_: obey(0.1, 0.0)
    with pytest.raises(RobotError, match="does not come to rest"):
        robot.look()
    assert not robot.armed


def test_an_unreadable_message_in_mid_step(serve, connect, impatient):
    server = serve(fast=False, deadband=(0, 0))
    robot = connect(server.address, max_speed=0.02)
    server.when_moving = lambda: setattr(server, "tamper", lambda *_: {"header": None})
    with pytest.raises(RobotError, match="Cannot read a message"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)


@pytest.mark.parametrize("action", [(np.nan, 0, 0), (0.1, np.inf, 0), (0.1, 0)])
def test_a_bad_action_moves_nothing(server, connect, action):
    robot = connect(server.address)
    with pytest.raises(ValueError, match="three finite numbers"):
        robot.move(action)
    eventually(lambda: server.commands)
    assert_stopped_for_good(server, robot)
    assert not np.any(server.commands)


def test_interrupt_in_mid_step(serve, connect, cleanup):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    cleanup.callback(signal.signal, signal.SIGINT, previous)
    server = serve(fast=False, deadband=(0, 0))
    robot = connect(server.address, max_speed=0.02)
    server.when_moving = lambda: os.kill(os.getpid(), signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.25
