"""The kinds of agent, a file each. `base.py` says what a kind provides."""
