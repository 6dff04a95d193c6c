"""Reads answers as a person would, whatever their form. No checks live here."""
