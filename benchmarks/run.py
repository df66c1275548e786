"""`make bench`: speed beside the same network in PyTorch. Writes figures/benchmark.csv.

Run it on a quiet Linux machine. The two sides take turns on the same cores, and each round has its
own ratio, against the peer's fastest mode in that round.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pandas as pd

import futreg_keras as fk
from futreg_keras.models import regressors, scorers
from futreg_keras.profiles import PAPER

HERE = Path(__file__).parent
ROUNDS, UPDATES, PEER_UPDATES, DECISIONS = 5, 800, 200, 100
BATCH = 8  # as `recipes.train_regressor` has it
# What `import futreg_keras` asks of malloc, for the peer too.
MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "MALLOC_TOP_PAD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


@contextmanager
def cold(study: fk.Study, **updates: int) -> Iterator[fk.Study]:
    """The study with nothing cached, so that it really trains."""
    study.profile = dataclasses.replace(PAPER, **updates)
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, FUTREG_WORKSPACE=scratch),
    ):
        yield study


def scene_conv(study: fk.Study) -> fk.Policy:
    """With random weights. None is zero, or a compiler could drop work that a trained one does."""
    keras.utils.set_random_seed(0)
    spec = study.spec
    regressor = regressors.scene_regressor(regressors.conv_dynamics, spec)
    scorer = scorers.value_of_futures(regressor, scorers.value_cnn(spec), spec)
    rng = np.random.default_rng(0)
    scorer.set_weights([one + rng.normal(0, 0.01, one.shape) for one in scorer.get_weights()])
    return fk.Policy(scorers.policy_network(scorer, spec), study.targets, regressor)


def weights(part: keras.Model) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each layer's kernel and bias, with any batch normalisation after it folded in."""
    every = part._flatten_layers()
    norms = {
        id(one.input): one for one in every if isinstance(one, keras.layers.BatchNormalization)
    }
    for layer in every:
        if isinstance(layer, keras.layers.Conv2D) and not layer.use_bias:
            gain, shift, mean, variance = (norm := norms[id(layer.output)]).get_weights()
            gain = gain / np.sqrt(variance + norm.epsilon)
            yield layer.kernel.numpy() * gain, shift - mean * gain
        elif isinstance(layer, keras.layers.Conv2D | keras.layers.Dense):
            yield layer.kernel.numpy(), layer.bias.numpy()


@contextmanager
def peer(python: str, study: fk.Study, policy: fk.Policy) -> Iterator[Callable[[str, int], dict]]:
    """Starts PyTorch on the same weights and frames, and yields a way to ask it to measure."""
    pairs = study.pairs(study.train)
    arrays = {"frames": pairs.frames[:], "first": pairs.first, "second": pairs.second}
    arrays["actions"] = np.float32(pairs.actions)
    arrays["action_scale"] = np.float32(study.spec.action_scale)
    arrays["values"] = policy.decide(pairs.frames[0], policy.targets[0])["values"]
    arrays["candidates"] = policy.candidates
    value = policy.network.get_layer("value_of_futures").get_layer("value")
    (queries,) = [one for one in value.get_weights() if one.ndim == 3]
    arrays["queries"] = queries - queries.mean(0)
    for part in *map(policy.regressor.get_layer, ("encoder", "dynamics", "decoder")), value:
        for kernel, bias in weights(part):
            name = f"{part.name} {kernel.shape}"
            name += " again" * (f"{name} kernel" in arrays)
            arrays |= {f"{name} kernel": kernel, f"{name} bias": bias}
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(f"{scratch}/peer.npz", **arrays)
        command = [python, str(HERE / "torch_peer.py"), f"{scratch}/peer.npz"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | MALLOC, **pipes) as process:

            def ask(measure: str, count: int) -> dict[str, float]:
                print(measure, count, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield ask


def train(study: fk.Study) -> float:
    """Frames a second through `fit()`, once the graph is traced."""
    with cold(study, regressor_updates=UPDATES, validation_batches=0):
        curve = study.curves("conv_regressor")["conv_regressor"]
    updates, seconds = curve[["updates", "seconds"]].to_numpy().T
    return BATCH * (updates[-1] - updates[0]) / (seconds[-1] - seconds[0])


def decide(policy: fk.Policy, frames: np.ndarray) -> float:
    """The median milliseconds from a frame to an action."""
    clock = [time.perf_counter()]
    for frame in frames:
        policy.act(frame, policy.targets[0])
        clock.append(time.perf_counter())
    return 1000 * np.median(np.diff(clock))


def main() -> None:
    study = fk.Study(PAPER, use_saved=False)
    policy, frames = scene_conv(study), study.pairs(study.train).frames[:DECISIONS]
    rows = []
    with peer(sys.argv[1], study, policy) as ask:
        ask("train", 10), ask("decide", 10)  # Compiling is not timed.
        for number in range(1, ROUNDS + 1):
            ours, theirs = train(study), ask("train", PEER_UPDATES)
            best = max(theirs, key=theirs.get)
            rows.append(("train", number, ours, theirs[best], best, ours / theirs[best]))
            ours, theirs = decide(policy, frames), ask("decide", DECISIONS)
            best = min(theirs, key=theirs.get)
            rows.append(("decide", number, ours, theirs[best], best, theirs[best] / ours))
            print(*rows[-2:], sep="\n", flush=True)
    columns = ["measure", "round", "ours", "baseline", "baseline_mode", "speedup"]
    table = pd.DataFrame(rows, columns=columns).round(2)
    table.to_csv(fk.runtime.published() / "benchmark.csv", index=False)
    print(table.groupby("measure").speedup.describe())


if __name__ == "__main__":
    main()
