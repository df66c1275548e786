"""Functional Keras models, assembled from `futreg_keras.layers`."""
