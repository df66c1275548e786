"""How a ROS robot is reached, and how fast it may go."""

import math
from dataclasses import dataclass

SIMULATED: set[str] = set()  # the addresses at which this process serves simulated robots


@dataclass(frozen=True)
class RobotSettings:
    """Topics and limits. An image topic that ends in `/compressed` carries `CompressedImage`."""

    image_topic: str = "/camera/image_raw/compressed"
    odometry_topic: str = "/odom"
    command_topic: str = "/cmd_vel"
    stamped_commands: bool | None = None  # TwistStamped or Twist; by default the topic's type
    max_speed: float = 0.15  # m/s
    max_turn_rate: float = 0.5  # rad/s
    max_steps: int = 150
    timeout: float = 1.0  # seconds of silence that stop the robot

    def __post_init__(self) -> None:
        for name in ("max_speed", "max_turn_rate", "max_steps", "timeout"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise ValueError(f"`{name}` must be a positive number. Received: {value!r}")
