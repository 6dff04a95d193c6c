"""Scripted stand-ins. world.json maps a question to what each one replies."""

import json
import pathlib

WORLD = json.loads((pathlib.Path(__file__).parent / "world.json").read_text())


def single_query(question):
    return WORLD[question][0] if question in WORLD else []


def multi_query(question):
    return WORLD[question][1] if question in WORLD else []
