"""Runs, pose algebra, readers and training examples."""
