"""A study's simulated trials: Table 2, the harder protocols and the ablations.

Each function returns a row for each trial, in the columns of `figures/trials.csv`.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from futreg_keras.data import pairs
from futreg_keras.data.labels import CANDIDATES
from futreg_keras.models.navigator import navigator_network
from futreg_keras.policy import Policy, inference
from futreg_keras.sim.cached import judged
from futreg_keras.sim.protocols import PROTOCOLS
from futreg_keras.sim.trials import Episode, Player, as_player, scripted_expert
from futreg_keras.study.study import NAVIGATORS, PAPER_MODELS, Study
from futreg_keras.study.training import fingerprint

# Settings were tuned on trials of seed 100.
TRIAL_SEED = 0
LEARNED = (*PAPER_MODELS, "cloning_labels")
DEMONSTRATIONS = (2, 4, 8, 32)


def _straight(episode: Episode) -> None:
    while not episode.done:
        episode.step((0.3, 0, 0))


def _random(episode: Episode) -> None:
    rng = np.random.default_rng([episode.trial.seed, 1])
    while not episode.done:
        episode.step(rng.choice(CANDIDATES))


CONTROLS = {"straight": _straight, "random": _random, "expert": scripted_expert}


def trials_of(
    study: Study,
    name: str,
    protocols: Sequence[str] = ("paper",),
    policy: Policy | None = None,
    trials: int | None = None,
) -> pd.DataFrame:
    """Trials of a model or a control by its key, or of your own `policy` under that name.

    The protocol "self_stop" is "paper" with `self_stop=True`, and a key ending in "_wrong_name"
    is that model told the name of another target in the room.
    """
    if not study.simulated:
        raise ValueError("Trials on your own data need your robot; see the last notebook.")
    play: Player
    identity: Any
    if policy is None and name in CONTROLS:
        play, identity = CONTROLS[name], (name, CANDIDATES, sys.modules[__name__])
    else:
        model = name.removesuffix("_wrong_name")
        policy = policy or study.policy(model)
        play = as_player(policy, wrong_name=model != name)
        code = (pairs, inference, sys.modules[Policy.__module__])
        identity = (fingerprint(policy.network), policy.targets, model != name, code)
    tables = []
    for protocol in protocols:
        stop = protocol == "self_stop"
        table = judged(
            play,
            identity,
            protocol="paper" if stop else protocol,
            trials=trials or study.profile.trials,
            seed=TRIAL_SEED,
            self_stop=stop,
        )
        labels = pd.DataFrame(
            {"model": name, "protocol": protocol, "seed": study.seed}, table.index
        )
        tables.append(labels.join(table))
    return pd.concat(tables, ignore_index=True)


def table2_trials(study: Study) -> pd.DataFrame:
    """The `paper` protocol for the paper's models and the controls."""
    names = tqdm([*LEARNED, "scene_conv_wrong_name", *CONTROLS], "Models", leave=False)
    return pd.concat([trials_of(study, name) for name in names], ignore_index=True)


def protocol_trials(study: Study) -> pd.DataFrame:
    """All four protocols for every model, and stopping by itself for those that can."""
    tables = [
        trials_of(study, name, [*PROTOCOLS, *["self_stop"] * (name not in LEARNED)])
        for name in tqdm([*LEARNED, *NAVIGATORS, "expert"], "Models", leave=False)
    ]
    return pd.concat(tables, ignore_index=True)


def _ablated(study: Study) -> Iterator[tuple[str, Any]]:
    regressor, updates = study.regressor("geometric"), study.profile.ablation_updates
    full = study.navigator("ablation_full", regressor, updates)
    yield "full", navigator_network(full, regressor)
    yield "one_step", navigator_network(full, regressor, plan_steps=1)
    yield "no_planning", navigator_network(full)
    yield "no_memory", navigator_network(full, regressor, remember=False)
    plain = study.navigator("ablation_no_augmentation", regressor, updates, augment=False)
    yield "no_augmentation", navigator_network(plain, regressor)
    awake = study.navigator("ablation_no_dreams", None, updates)
    yield "no_dreams", navigator_network(awake, regressor)
    yield "no_regressor", navigator_network(awake)


def ablation_trials(study: Study) -> pd.DataFrame:
    """`geometric` with shorter training, whole and with each ingredient removed in turn."""
    protocols, count = [*PROTOCOLS, "self_stop"], study.profile.ablation_trials
    tables = [
        trials_of(study, f"ablation_{name}", protocols, Policy(network, study.targets), count)
        for name, network in tqdm(_ablated(study), "Ablations", 7, leave=False)
    ]
    return pd.concat(tables, ignore_index=True)


def demonstration_trials(study: Study) -> pd.DataFrame:
    """`geometric` with shorter training, from the first few demonstrations of each target."""
    regressor, updates = study.regressor("geometric"), study.profile.ablation_updates
    most = min(map(len, study.train.expert.values()))
    tables = []
    for count in tqdm([n for n in DEMONSTRATIONS if n <= most], "Demonstrations", leave=False):
        name = f"demonstrations_{count}"
        model = study.navigator(name, regressor, updates, demonstrations=count)
        policy = Policy(navigator_network(model, regressor), study.targets)
        tables.append(trials_of(study, name, policy=policy))
    return pd.concat(tables, ignore_index=True)
