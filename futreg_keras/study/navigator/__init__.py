"""The `geometric` policy: its training, its rivals, and the check before it drives."""
