"""A study: its data, its training, its saved models and its scores."""
