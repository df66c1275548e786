"""`futreg train` and `futreg check`."""

import sys
from pathlib import Path

from futreg_keras.data.dataset import Dataset, cached_dataset
from futreg_keras.data.files import check_writable
from futreg_keras.navigator.check import Verdict, check
from futreg_keras.navigator.pictures import write_report
from futreg_keras.navigator.training import Trainer, split
from futreg_keras.policy import Policy, load_policy

REPORT = "check.html"


def _read(data: str | Path, topics: dict[str, str | None]) -> Dataset:
    dataset = cached_dataset(data, "whole", **topics)
    for note, rows in dataset.report().query("notes != ''").groupby("notes"):
        print(
            f"Note on {len(rows)} of the runs, such as {rows.run.iloc[0]}: {note}", file=sys.stderr
        )
    return dataset


def _record(verdict: Verdict, policy: Policy, folder: Path) -> None:
    """Print the verdict, and leave it and its report in the policy's folder."""
    policy.record_check(verdict.problems, folder)
    write_report(folder / REPORT, verdict.scores, policy.problems, verdict.advice, verdict.pictures)
    if len(verdict.scores):
        print(verdict.scores.to_string(na_rep="-"))
    print("Not fit to drive:" if policy.problems else "Fit to drive.", *policy.problems, sep="\n- ")
    if verdict.advice:
        print("To make it better:", *verdict.advice, sep="\n- ")
    print(f"The report, with pictures: {folder / REPORT}")


def train_folder(
    data: str | Path, out: str | Path, trunk: str | None = None, seed: int = 0, **topics: str | None
) -> None:
    """Recordings to a checked policy in the new folder `out`."""
    out = Path(out).expanduser()
    check_writable(out)
    dataset = _read(data, topics)
    trainer = Trainer(split(dataset)[0], trunk=trunk, seed=seed)
    camera = ", ".join(f"{name} {value:.3g}" for name, value in trainer.camera._asdict().items())
    print(f"Camera: {camera.replace('_', ' ')}")
    policy = trainer.policy()
    policy.save(out)
    _record(check(policy, dataset, calibrated=True), policy, out)


def check_folder(folder: str | Path, data: str | Path, **topics: str | None) -> bool:
    """Whether the policy in `folder` is fit to drive, by the held-out runs of `data`."""
    policy = load_policy(folder)
    _record(check(policy, _read(data, topics)), policy, Path(folder).expanduser())
    return not policy.problems
