"""Labelled views for the `geometric` policy, made from frames and poses alone."""
