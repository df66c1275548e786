"""A healthy robot: the wire format, and moves that end where they should."""

import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from toy_robots import BASES
from websockets.sync.server import ServerConnection
from websockets.sync.server import serve as serve_websocket

from futreg_keras import poses
from futreg_keras.body import Robot
from futreg_keras.robot import rosbridge
from futreg_keras.robot.ros_robot import RobotSettings, RosRobot
from futreg_keras.robot.rosbridge import RobotError

TRANSCRIPT = Path(__file__).parents[3] / "shared/recordings/rosbridge/ros1_transcript.jsonl"
RAW, COMPRESSED = "/camera/image_raw", "/camera/image_raw/compressed"


@pytest.mark.parametrize(
    ("ros", "stamped", "topic"),
    [(1, False, RAW), (1, True, COMPRESSED), (2, False, COMPRESSED), (2, True, RAW)],
)
def test_it_sees_and_moves_on_both_versions_of_ros(serve, connect, ros, stamped, topic):
    server = serve(ros=ros, stamped_commands=stamped)
    robot = connect(server.address, image_topic=topic)  # which finds the commands' type
    np.testing.assert_allclose(robot.look().frame[0, 0], (200, 0, 20), atol=3)
    robot.move((0.2, 0, 0))
    view = robot.look()
    np.testing.assert_allclose(view.pose, (0.2, 0, 0), atol=0.02)
    np.testing.assert_allclose(view.frame[0, 0], (200, 100 * server.episode.pose[0], 20), atol=3)


@pytest.mark.parametrize("base", [*BASES, "coasting", "weak", "strong"])
def test_any_action_ends_where_it_says_within_the_speed_limits(serve, connect, base):
    server = serve(command_timeout=0.5, **BASES.get(base, {}))
    obey, gain = server._obey, {"weak": 0.8, "strong": 1.2}.get(base, 1)

    def obey_badly(speed, turn_rate):
        if base == "coasting":  # quick to start, and slow to stop
            server.inertia = 0.05 if speed or turn_rate else 0.35
        obey(gain * speed, gain * turn_rate)

    server._obey = obey_badly
    robot = connect(server.address, checked=True)
    pose = robot.look().pose
    for action in np.random.default_rng(0).uniform([-0.1, -0.2, -0.7], [0.4, 0.2, 0.7], (5, 3)):
        robot.move(action)
        before, pose = pose, robot.look().pose
        error = poses.relative(before, pose) - Robot().limit(action)
        assert (np.abs(error) < (0.02, 0.02, 0.035)).all()
        assert server.commands[-1] == (0, 0)
    assert (np.abs(server.commands).max(axis=0) <= (gain * 0.15, gain * 0.5)).all()


def test_a_turn_may_cross_the_wrap_of_the_heading(server, connect):
    server.odometry = np.array([4.0, -2.0, 3.1])
    connect(server.address).move((0, 0, 0.3))
    np.testing.assert_allclose(server.odometry, (4, -2, 3.4 - 2 * np.pi), atol=0.025)


def test_a_step_is_cut_to_the_limits_of_the_robot_given(server, connect):
    connect(server.address).move((0.3, 0, 1), Robot(max_step=0.1, max_turn=10))
    np.testing.assert_allclose(server.odometry, (0.1, 0, np.radians(10)), atol=0.025)


@pytest.mark.parametrize(("ros", "delay"), [(1, 0.05), (2, 0.05), (2, 0.5)])
def test_stamped_commands_carry_the_robots_time_though_odometry_is_late(serve, connect, ros, delay):
    server, ages = serve(ros=ros, stamped_commands=True, odometry_delay=delay), []

    def note_age(request):
        if request["op"] == "publish":
            stamp = request["msg"]["header"]["stamp"]
            assert stamp.keys() == server._header("")["stamp"].keys()
            ages.append(server.time - np.dot([*stamp.values()], (1, 1e-9)))

    server.before_request = note_age
    connect(server.address).move((0.1, 0, 0))
    assert -0.1 < np.median(ages) < 0.25 and max(ages) < 0.5


def test_without_rosapi_the_commands_type_is_as_set(serve, connect):
    for stamped in (None, True):
        server = serve(has_rosapi=False, stamped_commands=stamped)
        connect(server.address, stamped_commands=stamped).move((0.1, 0, 0))
        assert server.odometry[0] == pytest.approx(0.1, abs=0.02)


def test_no_subscription_has_a_queue_and_no_throttle(serve, connect):
    server, requests = serve(has_rosapi=False), []
    server.before_request = requests.append
    connect(server.address).look()
    asked = [each for each in requests if each["op"] == "subscribe"]
    assert {"/cmd_vel", "/odom", COMPRESSED, "/sensor_state"} <= {each["topic"] for each in asked}
    assert all(each.get("throttle_rate") or not each.get("queue_length") for each in asked)


def test_the_simulated_robot_keeps_real_time_by_default(serve, connect):
    robot = connect(serve(fast=False).address)
    began = time.monotonic()
    robot.move((0.1, 0, 0))
    assert time.monotonic() - began > 0.09 / robot.settings.max_speed
    assert robot.look().pose[0] > 0.09


def test_a_raw_vga_frame_fits(serve, connect):
    server = serve(fast=False)
    server.episode.shape = (480, 640, 3)
    assert connect(server.address, image_topic=RAW).look().frame.shape == (480, 640, 3)


def test_frames_in_fragments_are_put_together(serve, connect):
    server = serve(fragment_size=1000)
    frame = connect(server.address, image_topic=RAW).look().frame
    np.testing.assert_array_equal(frame, server.episode.observe())


def test_fragments_that_never_make_a_whole_are_named(serve, monkeypatch):
    monkeypatch.setattr(rosbridge, "DISCOVERY_SECONDS", 1.0)
    server, send = serve(fragment_size=1000), ServerConnection.send
    monkeypatch.setattr(ServerConnection, "send", lambda c, t: '"num": 1,' in t or send(c, t))
    with pytest.raises(RobotError, match="come in fragments"):
        RosRobot(server.address, RobotSettings(image_topic=RAW))


def test_a_best_effort_camera_that_starts_late_is_read(server, connect, monkeypatch):
    """Only a subscription that is made after the camera has started matches its QoS."""
    monkeypatch.setattr(rosbridge, "DISCOVERY_SECONDS", 1.0)
    asked = []
    server.before_request = lambda r: r.get("topic") == COMPRESSED and asked.append(r["op"])
    server.tamper = lambda topic, message: (topic == "/odom" or len(asked) > 2) and message
    assert connect(server.address, timeout=2.0).look().frame.any()
    assert asked[:3] == ["subscribe", "unsubscribe", "subscribe"]


@pytest.mark.parametrize(
    "mistake", [{"image_topic": "/typo"}, {"odometry_topic": RAW}], ids=["topic", "type"]
)
def test_a_wrong_topic_or_type_is_named(server, monkeypatch, mistake):
    monkeypatch.setattr(rosbridge, "DISCOVERY_SECONDS", 1.0)
    with pytest.raises(RobotError, match=f"Nothing came on {next(iter(mistake.values()))}. "):
        RosRobot(server.address, RobotSettings(**mistake))


def test_frames_without_stamps_are_refused(server, monkeypatch):
    monkeypatch.setattr(rosbridge, "DISCOVERY_SECONDS", 1.0)
    unstamped = {"header": {"stamp": {"sec": 0, "nanosec": 0}}}
    server.tamper = lambda topic, message: message | unstamped if topic == COMPRESSED else message
    with pytest.raises(RobotError, match=f"{COMPRESSED} have no header stamp"):
        RosRobot(server.address)


def test_an_address_without_a_scheme_is_refused(server):
    with pytest.raises(ValueError, match="must look like"):
        RosRobot(server.address.removeprefix("ws://"))


@pytest.mark.parametrize("name", ["max_speed", "max_turn_rate", "max_steps", "timeout"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "1", None])
def test_a_limit_cannot_be_switched_off(name, value):
    with pytest.raises(ValueError, match=name):
        RobotSettings(**{name: value})


@pytest.mark.skipif(not TRANSCRIPT.exists(), reason="../shared/recordings is absent")
@pytest.mark.parametrize(("topic", "stamped"), [(RAW, False), (COMPRESSED, True)])
def test_it_reads_and_writes_what_the_real_bridge_did(cleanup, connect, topic, stamped):
    lines = [json.loads(line) for line in TRANSCRIPT.read_text().splitlines()]
    wire = [(line["dir"], json.loads(line["wire"])) for line in lines]
    replies = {each["topic"]: each for way, each in wire if way == "server_to_client"}
    accepted = [each for way, each in wire if way == "client_to_server"]
    requests = []

    def replay(client):
        requests.append(subscription := json.loads(client.recv()))
        if subscription["op"] == "call_service":
            values = {"topics": ["/odom"], "types": ["nav_msgs/Odometry"]}
            return client.send(json.dumps({"op": "service_response", "values": values}))
        if subscription["topic"] not in replies:
            for request in client:
                requests.append(json.loads(request))
            return
        reply, stamp = replies[subscription["topic"]], replies["/odom"]["msg"]["header"]["stamp"]
        while True:
            now = time.monotonic()
            stamp = stamp | {"secs": int(now), "nsecs": int(now % 1 * 1e9)}
            client.send(json.dumps(reply | {"msg": reply["msg"] | {"header": {"stamp": stamp}}}))
            try:
                requests.append(json.loads(client.recv(timeout=0.02)))
            except TimeoutError:
                pass

    bridge = cleanup.enter_context(serve_websocket(replay, "127.0.0.1", 0))
    threading.Thread(target=bridge.serve_forever, daemon=True).start()
    host, port = bridge.socket.getsockname()
    assert host == "127.0.0.1"
    robot = connect(f"ws://{host}:{port}", image_topic=topic, stamped_commands=stamped)
    view = robot.look()

    np.testing.assert_allclose(view.pose, (1.5, -0.25, 0.5))
    assert view.frame[0, 0].argmax() == 0 and view.frame[0, -1].argmax() == 2  # red, then blue
    types = {each["type"] for each in accepted if "type" in each}
    assert {each["type"] for each in requests if "type" in each} <= types
    command = [each["msg"] for each in accepted if each["op"] == "publish"][2 if stamped else 0]
    command.get("twist", command)["linear"]["x"] = 0.0
    ours = next(each["msg"] for each in requests if each["op"] == "publish")
    assert not stamped or ours["header"].pop("stamp").keys() == {"secs", "nsecs"}
    assert ours == command
