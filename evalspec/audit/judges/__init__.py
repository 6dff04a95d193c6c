"""Checks of models that grade."""
