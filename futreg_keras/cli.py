"""The `futreg` command."""

import argparse
import os
import sys

from futreg_keras import __version__
from futreg_keras.study.reproduce import PROFILES, NotebookFailed, reproduce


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
        default=os.environ.get("FUTREG_PROFILE") or "quick",
        help="how much data and training (default: $FUTREG_PROFILE, or quick)",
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
    arguments = parser.parse_args(argv)
    try:
        reproduce(arguments.profile, arguments.data, arguments.out)
    except (ValueError, OSError, NotebookFailed) as error:
        print(f"futreg: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("futreg: interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
