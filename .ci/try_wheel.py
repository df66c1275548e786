"""Uses an installed wheel as a user would. `.ci/run` calls this from outside the checkout."""

import sys
from importlib.metadata import files
from pathlib import Path

import futreg_keras as fk
from futreg_keras.robot.agent import as_py_policy

checkout = Path(__file__).resolve().parents[1]
assert Path(fk.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), fk.__file__
assert fk.runtime.workspace() == Path("data").resolve()
assert not [file for file in files("futreg-keras") if file.suffix == ".pth"]
pictures = {".gif", ".pdf", ".png"}
for folder in (fk.runtime.notebooks(), fk.runtime.published()):
    expected = {p.name for p in (checkout / folder.name).glob("[!._]*") if p.suffix not in pictures}
    assert expected and expected == {path.name for path in folder.iterdir()}, folder

policy = fk.load_policy()
as_py_policy(policy)
trials = fk.run_trials(policy, trials=1, targets=policy.targets[:1])
assert len(trials) == 1 and trials.steps.iloc[0] > 0, trials
print(trials)
