"""Uses an installed wheel as a user would. `.ci/run` calls this from outside the checkout."""

import sys
from pathlib import Path

import tf_agents  # noqa: F401  (first, which works only through the wheel's .pth file)

import futreg_keras as fk

checkout = Path(__file__).resolve().parents[1]
assert Path(fk.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), fk.__file__
assert fk.runtime.workspace() == Path("data").resolve()
for folder in (fk.runtime.notebooks(), fk.runtime.published()):
    expected = {path.name for path in (checkout / folder.name).glob("[!._]*")}
    assert expected and expected == {path.name for path in folder.iterdir()}, folder

policy = fk.load_policy()
trials = fk.run_trials(policy, trials=1, targets=policy.targets[:1])
assert len(trials) == 1 and trials.steps.iloc[0] > 0, trials
print(trials)
