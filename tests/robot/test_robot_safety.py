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

from futreg_keras.robot.arming import confirm_drive
from futreg_keras.robot.rosbridge import RobotError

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


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_stopped_for_good(server, robot):
    eventually(lambda: server.commands[-1] == (0, 0) and not server.velocity.any())
    assert not robot.armed
    with pytest.raises(RobotError, match="not armed"):
        robot.move(FORWARD)
    assert server.commands[-1] == (0, 0)


def shifted(message, seconds):
    stamp = message["header"]["stamp"]
    return message | {"header": {"stamp": stamp | {"sec": stamp["sec"] + seconds}}}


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
    with pytest.raises(RobotError, match="Lost the connection"):
        robot.move(FORWARD)
    assert not robot.armed
    eventually(lambda: not server.velocity.any())
    assert server.commands[-1] != (0, 0)  # no stop could reach it: the base's timeout did that
    with pytest.raises(RobotError, match="Lost the connection"):
        robot.arm()


def test_server_frozen(server, bridge_to, connect):
    bridge, address = bridge_to(server)
    robot = connect(address, timeout=SHORT)
    server.when_moving = lambda: bridge.send_signal(signal.SIGSTOP)
    with pytest.raises(RobotError, match="frozen|stale"):
        robot.move(FORWARD)
    before_thaw = len(server.commands)
    bridge.send_signal(signal.SIGCONT)
    assert_stopped_for_good(server, robot)
    assert np.any(server.commands[before_thaw:], axis=1).sum() <= 1  # the one in flight


def test_a_bridge_that_publishes_but_does_not_read_gets_no_backlog(server, connect, monkeypatch):
    robot = connect(server.address, timeout=SHORT)
    monkeypatch.setattr(robot._base._socket, "ping", lambda **_: threading.Event())
    with pytest.raises(RobotError, match="frozen"):
        robot.move(FORWARD)
    eventually(lambda: server.commands)
    assert not np.any(server.commands)


@pytest.mark.parametrize("topic", [CAMERA, "/odom"])
@pytest.mark.parametrize("repeats", [False, True], ids=["silent", "repeating"])
def test_camera_or_odometry_stale_in_mid_step(serve, connect, topic, repeats):
    server = serve(fast=False)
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
    server = serve(fast=False)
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
    assert len(server.commands) < 60  # three seconds of them


def test_odometry_that_hangs_while_its_clock_crawls(serve, connect):
    server = serve(fast=False)
    robot = connect(server.address, timeout=SHORT, max_speed=0.02)
    hung = {}

    def crawl(topic, message):
        if topic != "/odom":
            return message
        first = hung.setdefault(topic, message)
        first["header"]["stamp"]["nanosec"] += 1000
        return first

    server.when_moving = lambda: setattr(server, "tamper", crawl)
    with pytest.raises(RobotError, match="does not follow"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)


def test_a_base_that_wants_the_other_twist_is_named(serve, connect):
    robot = connect(serve(stamped_commands=True).address)
    with pytest.raises(RobotError, match="/cmd_vel with stamped_commands=False"):
        robot.move(FORWARD)


def test_a_base_that_drives_the_wrong_way(server, connect):
    robot = connect(server.address)
    obey = server._obey
    server._obey = lambda speed, turn_rate: obey(-speed, turn_rate)
    with pytest.raises(RobotError, match="does not follow"):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] > -0.2


@pytest.mark.parametrize(("x", "cause"), [(-5.0, "jumped"), (5.0, "jumped"), (None, "not valid")])
def test_odometry_reset_or_nan_in_mid_step(server, connect, x, cause):
    robot = connect(server.address)

    def corrupt(topic, message):
        if topic == "/odom":
            message["pose"]["pose"]["position"]["x"] = x
        return message

    server.when_moving = lambda: setattr(server, "tamper", corrupt)
    with pytest.raises(RobotError, match=cause):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)


def test_a_robot_that_something_else_drives_is_not_trusted(server, connect):
    robot = connect(server.address)
    obey = server._obey
    server._obey = lambda *_: obey(0.1, 0.0)
    with pytest.raises(RobotError, match="does not come to rest"):
        robot.look()
    assert not robot.armed


def test_an_unreadable_message_in_mid_step(serve, connect):
    server = serve(fast=False)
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
    server = serve(fast=False)
    robot = connect(server.address, max_speed=0.02)
    server.when_moving = lambda: os.kill(os.getpid(), signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        robot.move(FORWARD)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.25


@pytest.mark.parametrize(("answer", "armed"), [("drive", True), ("", False), ("y", False)])
def test_arming_takes_a_typed_word(server, monkeypatch, answer, armed):
    monkeypatch.setattr("builtins.input", lambda _: answer)
    assert confirm_drive(server.address, "my_policy") is armed


def test_arming_fails_with_no_keyboard(server, monkeypatch):
    with open(os.devnull) as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        assert not confirm_drive(server.address, "my_policy")


def test_arming_needs_an_address_and_a_named_policy(server):
    with pytest.raises(ValueError, match="POLICY_FOLDER"):
        confirm_drive(server.address, None)
    with pytest.raises(ValueError, match="FUTREG_ROBOT"):
        confirm_drive(None, "my_policy")
