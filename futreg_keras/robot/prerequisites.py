"""Imported before `tf_agents`, to say plainly why it cannot load, if it cannot."""

from importlib.util import find_spec

from futreg_keras import runtime

if not find_spec("tf_agents"):  # pip cannot resolve it on Python 3.12 and later.
    raise ImportError("tf_agents is not installed. Run: pip install --no-deps tf-agents==0.19.0")
tf = runtime.load_tensorflow()
if not all(one.keras.Model.__module__.startswith("tf_keras") for one in (tf, tf.compat.v2)):
    raise ImportError(f"tf_agents needs Keras 2, but tf.keras is Keras 3. {runtime.IMPORT_FIRST}")
