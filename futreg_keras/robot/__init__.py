"""Driving: TF-Agents policies and environments, and a robot behind rosbridge."""
