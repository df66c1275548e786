"""What every `compile` and `fit` here shares: a schedule, a progress bar and the devices."""

import functools
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__
from tqdm import tqdm

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.training.together import end_if_stopped, others_may_run

_CURVE_POINTS, _LONG_FIT, _STEPS_AT_ONCE = 20, 400, 10
_WARM_UP, _LAST_RATE = 1 / 20, 0.02  # as shares of the updates and of the rate
_BFLOAT16 = "auto_mixed_precision_onednn_bfloat16"
HAS_BFLOAT16 = __cpu_features__.get("AVX512BF16", False)
_rounding: list[bool] = []  # an entry for each fit that is running, as they share the setting


@functools.cache  # Two mirrored strategies in one process would confuse each other's messages.
def _strategy() -> tf.distribute.Strategy:
    """Mirrored, if there are several GPUs or, with none, several logical CPUs."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy([device.name for device in devices])


@contextmanager
def bfloat16_convolutions() -> Iterator[None]:
    """Faster, on a processor that has the instructions. Weights stay float32."""
    # Matrix products may hold geometry, for which three digits are too few.
    exact = "MatMul,BatchMatMul,BatchMatMulV2,Einsum"
    os.environ.setdefault("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE", exact)
    _rounding.append(True)
    tf.config.optimizer.set_experimental_options({_BFLOAT16: HAS_BFLOAT16})
    try:
        yield
    finally:
        _rounding.pop()
        tf.config.optimizer.set_experimental_options({_BFLOAT16: HAS_BFLOAT16 and any(_rounding)})


@contextmanager
def on_all_devices(model: keras.Model) -> Iterator[keras.Model]:
    """A twin of `model` to compile and fit, deterministically. `model` gets its weights.

    The model itself stays free of optimisers and devices, and so saves and drives as any other.
    The twin's `fit` shows its progress, beside any callbacks that it is given.
    """
    tf.config.experimental.enable_op_determinism()
    if _strategy().num_replicas_in_sync == 1:
        with bfloat16_convolutions():
            yield _with_progress(keras.Model(model.input, model.output))
        return
    with bfloat16_convolutions(), _strategy().scope():
        twin = keras.models.clone_model(model, recursive=True)
        twin.set_weights(model.get_weights())
        for weight, copy in zip(model.weights, twin.weights, strict=True):
            copy.trainable = weight.trainable  # A frozen layer's clone has thawed inner layers.
        yield _with_progress(twin)
    model.set_weights(twin.get_weights())


def _with_progress(model: keras.Model) -> keras.Model:
    plain = model.fit

    def fit(*data: Any, callbacks: Any = None, **options: Any) -> keras.callbacks.History:
        with others_may_run():
            return plain(*data, callbacks=[Progress(), *(callbacks or ())], **options)

    model.fit = fit
    return model


@contextmanager
def frozen(model: keras.Model) -> Iterator[None]:
    """Within this, `model` learns nothing. Each of its layers is then as trainable as it was."""
    layers = [(layer, layer.trainable) for layer in model._flatten_layers()]
    model.trainable = False
    try:
        yield
    finally:
        for layer, was in layers:  # Outermost first, since a layer passes its setting down.
            layer.trainable = was


class Progress(keras.callbacks.Callback):
    """Shows a bar, adds "updates" and "seconds" to the history, and stops a fit that diverges."""

    def on_train_begin(self, logs: Any = None) -> None:
        self.started = time.perf_counter()
        self.bar = tqdm(total=self.params["epochs"], desc="Training", leave=False, mininterval=1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        end_if_stopped()
        if not math.isfinite(logs["loss"]):
            raise FloatingPointError("Training diverged: its loss is not finite.")
        logs["updates"] = (epoch + 1) * self.params["steps"]
        logs["seconds"] = time.perf_counter() - self.started
        self.bar.set_postfix(loss=logs["loss"], refresh=False)
        self.bar.update()

    def on_train_end(self, logs: Any = None) -> None:
        self.bar.close()


@serialisable
class FusedAdam(keras.optimizers.Adam):
    """Adam as one kernel for each weight, where Keras makes a dozen passes over it."""

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


@dataclass(frozen=True)
class Schedule:
    """So many gradient `updates`, at a learning `rate` that warms up and then decays."""

    updates: int
    rate: float

    def adam(self) -> keras.optimizers.Optimizer:
        warm_up = int(self.updates * _WARM_UP)
        rate = keras.optimizers.schedules.CosineDecay(
            self.rate * _WARM_UP, self.updates - warm_up, _LAST_RATE, "rate", self.rate, warm_up
        )
        return FusedAdam(rate, beta_2=0.99, global_clipnorm=2.0)

    @property
    def epochs(self) -> int:
        """Batches never run out, so an epoch is just the way to the curve's next point."""
        return max(count for count in range(1, _CURVE_POINTS + 1) if self.updates % count == 0)

    @property
    def for_compile(self) -> dict[str, Any]:
        # Keras cannot mirror a loop of steps, and a short fit would not win back its tracing.
        loop = self.updates >= _LONG_FIT and _strategy().num_replicas_in_sync == 1
        at_once = math.gcd(self.updates // self.epochs, _STEPS_AT_ONCE) if loop else 1
        return {"steps_per_execution": at_once, "jit_compile": False}

    @property
    def for_fit(self) -> dict[str, Any]:
        length = {"epochs": self.epochs, "steps_per_epoch": self.updates // self.epochs}
        return length | {"shuffle": False, "verbose": 0}
