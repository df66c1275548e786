"""The `futreg` command."""

import argparse
import os
import sys
from typing import Any

from futreg_keras import __version__, runtime
from futreg_keras.profiles import PROFILES


def _run(command: str, **arguments: Any) -> int:
    """Jupyter and TensorFlow each take a while to import, and no command needs both."""
    if command == "reproduce":
        from futreg_keras.study.reproduce import reproduce

        reproduce(**arguments)
        return 0
    runtime.load_tensorflow()
    from futreg_keras.navigator import commands

    if command == "check":
        return 0 if commands.check_folder(**arguments) else 1
    commands.train_folder(**arguments)  # A policy was made, whatever the check says of it.
    return 0


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="futreg",
        description="Action-conditioned future regression for robot imitation learning.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    summary = "run the notebooks in order, leaving executed copies and figures"
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("reproduce", help=summary, description=summary)
    command.add_argument(
        "--profile",
        choices=PROFILES,
        default=os.environ.get("FUTREG_PROFILE") or "paper",
        help="quick is only a smoke test (default: $FUTREG_PROFILE, or paper)",
    )
    command.add_argument(
        "--data",
        metavar="DIR",
        default=os.environ.get("FUTREG_DATA"),
        help="your own data set (default: $FUTREG_DATA, or the simulated office)",
    )
    command.add_argument(
        "--out", metavar="DIR", help="where results go (default: $FUTREG_WORKSPACE, or data/)"
    )
    summary = "train a policy on your recordings, and check it"
    train = commands.add_parser("train", help=summary, description=summary)
    train.add_argument("data", metavar="DATA", help="the data set's folder")
    train.add_argument("--out", metavar="POLICY", required=True, help="a new folder for the policy")
    train.add_argument("--trunk", help="another ResNet-18 for the finder: its name or its folder")
    train.add_argument("--seed", type=int, default=0, help="for training (default: 0)")
    summary = "say whether a policy is fit to drive: exit status 0 if so, and 1 if not"
    check = commands.add_parser("check", help=summary, description=summary)
    check.add_argument("folder", metavar="POLICY", help="the policy's folder")
    check.add_argument("data", metavar="DATA", help="the data set whose held-out runs judge it")
    for command in train, check:
        for kind in "image", "pose":
            default = os.environ.get(f"FUTREG_{kind.upper()}_TOPIC") or None
            command.add_argument(f"--{kind}-topic", default=default, help="for bags with several")
    try:
        return _run(**vars(parser.parse_args(argv)))
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"futreg: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("futreg: interrupted. Run the same command to resume.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
