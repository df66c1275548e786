"""The navigator: a policy that maps the floor and plans over it. Begin with step.py."""
