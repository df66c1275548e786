"""A function for one robot as a Keras layer, which saves the function's graph and not its code.

So a stored policy goes on deciding as it did when it was checked, whatever becomes of its rules.
"""

import base64
import io
import tempfile
import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from futreg_keras.layers.common import arguments, serialisable
from futreg_keras.policy.inference import Tensors


@serialisable
class Traced(keras.layers.Layer):
    """From tensors by name to tensors by name, one example at a time. `Traced.call_on` makes one.

    Args:
        graph: a zipped SavedModel, in base 64.
        results: the shape and the type of each result.
        about: plain values that say how it was made.
    """

    def __init__(self, graph: str, results: dict, about: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})  # Never mixed: these are metres.
        self.graph, self.results, self.about = graph, results, about

    @classmethod
    def call_on(
        cls, function: Callable[..., Tensors], inputs: dict[str, Any], name: str, **about: Any
    ) -> dict[str, keras.KerasTensor]:
        """The results of `function(**inputs)` for each example of these Keras tensors."""
        specs = {key: tf.TensorSpec(one.shape[1:], one.dtype) for key, one in inputs.items()}
        module, file = tf.Module(), io.BytesIO()
        module.run = tf.function(lambda given: function(**given), input_signature=[specs])
        made = module.run.get_concrete_function().structured_outputs
        results = {key: [one.shape.as_list(), one.dtype.name] for key, one in made.items()}
        with (
            tempfile.TemporaryDirectory() as folder,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            tf.saved_model.save(module, folder, signatures={})
            for path in sorted(Path(folder).rglob("*")):
                archive.write(path, path.relative_to(folder))
        return cls(base64.b64encode(file.getvalue()).decode(), results, about, name=name)(inputs)

    @cached_property
    def _module(self) -> Any:
        with tempfile.TemporaryDirectory() as folder, tf.init_scope():
            zipfile.ZipFile(io.BytesIO(base64.b64decode(self.graph))).extractall(folder)
            return tf.saved_model.load(folder)

    def call(self, inputs: Tensors) -> Tensors:
        inputs, run = dict(inputs), self._module.run
        if all(one.shape[0] == 1 for one in inputs.values()):  # A loop would slow LiteRT.
            results = run({key: one[0] for key, one in inputs.items()})
            return {key: one[None] for key, one in results.items()}
        specs = {
            key: tf.TensorSpec(list(shape), kind) for key, (shape, kind) in self.results.items()
        }
        return tf.map_fn(run, inputs, fn_output_signature=specs)

    def compute_output_spec(self, inputs: Any) -> dict[str, keras.KerasTensor]:
        results = self.results.items()
        return {key: keras.KerasTensor((None, *shape), kind) for key, (shape, kind) in results}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | arguments(self, "graph", "results", "about")
