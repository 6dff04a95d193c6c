"""Scores as functions of stored traces: built-ins, templates, SQL and judges."""
