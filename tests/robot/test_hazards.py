"""A base's own bumper and cliff messages stop it, and its other messages do not."""

import time

import pytest
from toy_robots import assert_stopped_for_good, eventually

from futreg_keras.robot.rosbridge import RobotError

FORWARD = (0.3, 0, 0)
CREATE = "/hazard_detection", "irobot_create_msgs/HazardDetectionVector"
TURTLEBOT3 = "/sensor_state", "turtlebot3_msgs/SensorState"
BUMPER = "/mobile_base/events/bumper", "kobuki_msgs/BumperEvent"
CLIFF = "/kobuki/events/cliff", "kobuki_ros_interfaces/CliffEvent"


def detections(*kinds):
    return {"detections": [{"type": kind} for kind in kinds]}


def state(bumper=0, cliff=0.0):
    return {"bumper": bumper, "cliff": cliff}


def listening(server, connect, topic):
    robot = connect(server.address)
    eventually(lambda: topic in {each for _, each in server._subscribers.copy()})
    return robot


@pytest.mark.parametrize(
    ("topic", "harmless", "hazard", "name"),
    [
        (CREATE, [detections(), detections(0, 5)], detections(5, 1), "a bump"),
        (CREATE, [], detections(2), "a cliff"),
        (CREATE, [], detections(4), "a dropped wheel"),
        (BUMPER, [{"bumper": 1, "state": 0}], {"bumper": 0, "state": 1}, "a bump"),
        (CLIFF, [{"sensor": 1, "state": 0}], {"sensor": 0, "state": 1}, "a cliff"),
        (TURTLEBOT3, [state(cliff=each) for each in (240, 1100, 0)], state(bumper=1), "a bump"),
        (TURTLEBOT3, [state(cliff=2100), state(cliff=1800)], state(cliff=400), "a cliff"),
        (TURTLEBOT3, [state()], state(cliff=1), "a cliff"),
    ],
)
def test_a_hazard_stops_it_at_once(serve, connect, topic, harmless, hazard, name):
    server = serve(hazard_topics=[topic])
    robot = listening(server, connect, topic)
    for message in harmless:
        server._publish(topic, message)
    robot.move((0.05, 0, 0))

    def report():
        server._publish(topic, hazard)
        time.sleep(0.2)  # The fast clock must not outrun the message on a busy machine.

    server.when_moving = report
    with pytest.raises(RobotError, match=f"reports {name} on {topic[0]}"):
        view = robot.look()
        for _ in range(10):
            view = robot.follow(FORWARD, view)
    assert_stopped_for_good(server, robot)
    assert server.odometry[0] < 0.1


def test_the_usual_topics_are_heard_without_rosapi_and_at_rest(serve, connect):
    server = serve(has_rosapi=False)
    robot = listening(server, connect, BUMPER)
    server._publish(BUMPER, {"bumper": 1, "state": 1})
    with pytest.raises(RobotError, match="a bump"):
        robot.look()
    robot.arm()  # which forgets it
    robot.move((0.05, 0, 0))


def test_another_robots_bumper_is_not_ours(serve, connect):
    theirs = "/robot2/hazard_detection", CREATE[1]
    server = serve(hazard_topics=[CREATE, theirs])
    listening(server, connect, CREATE)
    assert theirs not in {each for _, each in server._subscribers.copy()}


@pytest.mark.parametrize("says_so", [True, False])
def test_backing_off_after_a_bump_is_not_taken_for_reversed_odometry(serve, connect, says_so):
    server = serve(hazard_topics=[CREATE])
    robot, obey, bumped = listening(server, connect, CREATE), server._obey, []

    def reflex(speed, turn_rate):
        if not bumped and server.odometry[0] > 0.05:
            bumped.append(server.time)
            server._publish(CREATE, detections(1 if says_so else 0))
        obey(*((-0.15, 0) if bumped and server.time < bumped[0] + 1 else (speed, turn_rate)))

    server._obey = reflex
    with pytest.raises(RobotError, match="reports a bump" if says_so else "backed off") as fault:
        robot.move(FORWARD)
    assert "reversed" not in str(fault.value)
    assert_stopped_for_good(server, robot)
