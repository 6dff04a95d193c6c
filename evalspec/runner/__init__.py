"""Carrying a plan out: scheduling, reuse, budgets, resuming, scoring and rescoring."""
