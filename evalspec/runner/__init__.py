"""What the engine stands on: checks before a run, its state, budget, keys and executors."""
