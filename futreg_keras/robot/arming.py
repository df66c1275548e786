"""The steps between a notebook and a robot that moves."""

from pathlib import Path

from futreg_keras.policy import Policy, load_policy


def confirm_drive(address: str | None, policy_folder: str | Path | None) -> bool:
    """Whether a person, asked now, typed `drive`, for a policy that is fit. It connects to nothing.

    A variable would not do: saved in a notebook, it would move the robot at the next Run All.
    """
    if not address:
        raise ValueError("Set FUTREG_ROBOT to your robot's address, such as 'ws://robot:9090'.")
    if not policy_folder:
        raise ValueError(
            "Set POLICY_FOLDER to a policy trained on your robot's recordings. "
            "The shipped one has seen only the simulator."
        )
    check_policy(load_policy(policy_folder))
    try:
        answer = input(f"The robot at {address} will move. Type 'drive' to arm it: ")
    except (EOFError, NotImplementedError):  # no keyboard, as under nbval or `make reproduce`
        return False
    return answer.strip().lower() == "drive"


def check_policy(policy: Policy) -> None:
    if policy.problems:
        raise ValueError(f"This policy may not drive a real robot. {' '.join(policy.problems)}")
