"""A command timeout for a base that has none. Copy this file to the robot, and run it there:

    python3 watchdog.py [--topic /cmd_vel] [--stamped]

It needs only ROS 2 or ROS 1. It has been tested against mocks of them, never a real one.
"""

import argparse
import os
import time
from typing import Any

TIMEOUT, PERIOD = 0.5, 0.05  # seconds
STOPS = 3  # one could be lost


class Watchdog:
    """Hears every command on a topic, its own stops included."""

    def __init__(self) -> None:
        self._moved_at, self._stops_owed = 0.0, 0

    def hear(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        if twist.linear.x or twist.linear.y or twist.angular.z:
            self._moved_at, self._stops_owed = time.monotonic(), STOPS
        else:
            self._stops_owed -= 1

    def must_stop(self) -> bool:
        return self._stops_owed > 0 and time.monotonic() - self._moved_at > TIMEOUT


def main() -> None:
    parser = argparse.ArgumentParser(description="Stops the base when its commands cease.")
    parser.add_argument("--topic", default="/cmd_vel")
    parser.add_argument("--stamped", action="store_true", help="the topic carries TwistStamped")
    options, watchdog = parser.parse_args(), Watchdog()
    from geometry_msgs.msg import Twist, TwistStamped

    kind = TwistStamped if options.stamped else Twist
    if os.environ.get("ROS_VERSION") == "1":
        import rospy

        rospy.init_node("command_watchdog")
        publisher = rospy.Publisher(options.topic, kind, queue_size=1)
        rospy.Subscriber(options.topic, kind, watchdog.hear)
        running, wait = lambda: not rospy.is_shutdown(), lambda: time.sleep(PERIOD)
    else:
        import rclpy

        rclpy.init()
        node = rclpy.create_node("command_watchdog")
        publisher = node.create_publisher(kind, options.topic, 10)
        node.create_subscription(kind, options.topic, watchdog.hear, 10)
        running, wait = rclpy.ok, lambda: rclpy.spin_once(node, timeout_sec=PERIOD)
    while running():
        wait()
        if watchdog.must_stop():
            publisher.publish(kind())


if __name__ == "__main__":
    main()
