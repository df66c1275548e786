"""Tables and figures, drawn from records alone: nothing here trains or needs TensorFlow."""
