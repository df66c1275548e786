"""A data set's robot: what its `robot.toml` says, and then what its recordings say."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from futreg_keras.body import Lens, Robot
from futreg_keras.data.lens import are_alike
from futreg_keras.data.run import Run

# How far two runs of one robot may differ, in degrees or metres.
TOLERANCES = {"field_of_view": 3, "camera_pitch": 2, "camera_height": 0.02, "camera_ahead": 0.02}
UPRIGHT = "live_frames_upright"  # The one key that is not a Robot's.


def read_robot_toml(folder: Path) -> dict[str, Any]:
    """The checked keys of the folder's `robot.toml`; none if there is no such file."""
    files = sorted(path for path in folder.iterdir() if path.name.lower().startswith("robot.toml"))
    if not files:
        return {}
    try:
        if files[0].name.lower() != "robot.toml":
            raise ValueError("it is read only under the name robot.toml; rename or remove it")
        stated = tomllib.loads(files[0].read_text(encoding="utf-8-sig"))
        known = [field.name for field in fields(Robot) if field.name != "lens"] + [UPRIGHT]
        if unknown := [key for key in stated if key not in known]:
            raise ValueError(
                f"{unknown[0]!r} is no key of a robot. The keys stand at the top of the file, "
                f"under no [heading], and are {', '.join(known)}"
            )
        _robot(stated)
    except UnicodeDecodeError as error:
        raise ValueError(f"{files[0]} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{files[0]}: {error}. Write one key a line, with a decimal point and no unit, as in "
            "`radius = 0.11`."
        ) from error
    except ValueError as error:
        raise ValueError(f"{files[0]}: {error}.") from error
    return stated


def _robot(values: Mapping[str, Any]) -> Robot:
    return Robot(**{key: value for key, value in values.items() if key not in ("roll", UPRIGHT)})


def _check_lenses(runs: Mapping[Path, Run]) -> None:
    """A drive straightens its frames in one way, which must be that of every run."""
    lenses = {path: (lens := run.camera.get("lens")) and Lens(**lens) for path, run in runs.items()}
    first = next(iter(lenses))
    for path, lens in lenses.items():
        if not are_alike(lenses[first], lens):
            raise ValueError(
                f"{first} and {path} have different lenses, or only one has a calibration. Take "
                "the odd runs out or, if they are one camera's, put its camera_info.yaml in the "
                "data set's folder."
            )


def robot_of(stated: Mapping[str, Any], runs: Mapping[Path, Run]) -> Robot:
    """The stated values, and for each of the others what the first run that knows it says."""
    _check_lenses(runs)
    found: dict[str, tuple[Any, Path]] = {}
    for path, run in runs.items():
        if run.camera.get("roll") and stated.get(UPRIGHT) is not True:
            raise ValueError(
                f"The camera of {path} is upside down or on its side. Its frames are turned "
                "upright for training, but those of a drive are not. Have the robot publish "
                f"upright frames when it drives, then write `{UPRIGHT} = true` in robot.toml."
            )
        for key, value in run.camera.items():
            first, source = found.setdefault(key, (value, path))
            if key not in stated and key in TOLERANCES and abs(value - first) > TOLERANCES[key]:
                raise ValueError(
                    f"The runs disagree on {key}: it is {first:g} in {source} and {value:g} in "
                    f"{path}. A data set is one robot's, with its camera fixed. Take the odd runs "
                    f"out or, if a recording is wrong about it, give {key} in robot.toml."
                )
    try:
        return _robot({key: value for key, (value, _) in found.items()} | dict(stated))
    except ValueError as error:
        raise ValueError(
            f"The recordings describe no usable camera: {error}. Give that value in robot.toml."
        ) from error
