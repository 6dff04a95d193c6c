"""Additions to the report, a file each.

Each has a function `section(db, report) -> Section | None`, which is called for every scored run.
"""
