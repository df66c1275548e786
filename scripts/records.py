"""What the scripts that write records share."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from futreg_keras.data.files import write_file


def commit() -> str:
    git = ["git", "-C", str(Path(__file__).parent), "rev-parse", "--short", "HEAD"]
    return subprocess.check_output(git, text=True).strip()


def run_missing(
    experiments: Mapping[str, Callable[[], pd.DataFrame]], names: Sequence[str], folder: Path
) -> None:
    """Write a file for each of the named experiments, or of all, unless it is there already."""
    code = commit()
    for name in names or experiments:
        if not (path := folder / f"{name}.csv").exists():
            print(f"== {name}", flush=True)
            write_file(path, experiments[name]().assign(commit=code).to_csv(index=False).encode())
