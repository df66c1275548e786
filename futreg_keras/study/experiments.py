"""A study's simulated trials. Each function returns a row for each trial."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from futreg_keras.sim.cached import judged
from futreg_keras.sim.trials import Episode, as_player, judge, scripted_expert
from futreg_keras.study.study import Study

# Settings were tuned on trials of seed 100.
TRIAL_SEED = 0


def _straight(episode: Episode) -> None:
    while not episode.done:
        episode.step((episode.trial.robot.max_step, 0, 0))


def _random(episode: Episode) -> None:
    rng = np.random.default_rng([episode.trial.seed, 1])
    while not episode.done:
        episode.step(rng.choice(episode.trial.robot.candidates))


CONTROLS = {"straight": _straight, "random": _random, "expert": scripted_expert}


def trials_of(
    study: Study,
    name: str,
    protocols: Sequence[str] = ("paper",),
    policy: Any = None,
    trials: int | None = None,
    seed: int = TRIAL_SEED,
) -> pd.DataFrame:
    """Trials of a model or a control by its name, or of anything with `reset` and `act`.

    The protocol "self_stop" is "paper" with `self_stop=True`, and a name ending in "_wrong_name"
    is that model told the name of another target in the room. Only the trials of the controls and
    of the library's own models are cached.
    """
    if not study.simulated:
        raise ValueError("Trials on your own data need your robot; see notebook 10.")
    model = name.removesuffix("_wrong_name")
    key: str | None
    if policy is not None:
        play, key = as_player(policy, wrong_name=model != name), None
    elif name in CONTROLS:
        play, key = CONTROLS[name], name
    else:
        play = as_player(study.policy(model), model != name)
        key = study.models.library_key(model)
    code = sys.modules[__name__]  # Through `Study`, it imports every layer of the library's models.
    tables = []
    for protocol in protocols:
        settings: dict[str, Any] = {
            "protocol": "paper" if protocol == "self_stop" else protocol,
            "self_stop": protocol == "self_stop",
            "trials": study.profile.trials if trials is None else trials,
            "seed": seed,
            "robot": study.robot,
            "world": study.world,
        }
        table = judged(play, (name, key, code), **settings) if key else judge(play, **settings)
        labels = {"model": name, "protocol": protocol, "seed": study.seed}
        tables.append(pd.DataFrame(labels, table.index).join(table))
    return pd.concat(tables, ignore_index=True)


def table2_trials(study: Study, trials: int | None = None) -> pd.DataFrame:
    """The `paper` protocol for the paper's policies, every saved one, and the controls."""
    names = study.policy_names()
    names += ["scene_conv_wrong_name"] * ("scene_conv" in names) + [*CONTROLS]
    tables = [trials_of(study, name, trials=trials) for name in tqdm(names, "Models", leave=False)]
    return pd.concat(tables, ignore_index=True)
