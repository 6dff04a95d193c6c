"""A user's Python tools. Tests copy this file beside their spec."""

import asyncio
import sys
from pathlib import Path
from threading import Barrier, Event

_pair = Barrier(2)


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    print("a tool's own chatter")
    return a + b


async def whose(owner: str, thing: str) -> dict:
    return {"owner": owner, "thing": thing}


def meet(name: str) -> str:
    """Returns only once another call is running too."""
    _pair.wait(60)
    return name


def fail(how: str) -> None:
    if how == "exit":
        sys.exit(1)
    raise KeyError("no such order")


async def give_up() -> None:
    raise asyncio.CancelledError


def hang() -> None:
    Event().wait()


def big(size: int, data: bool = False) -> object:
    return list(range(size)) if data else "x" * size


def tally(fail: bool = False) -> int:
    """How often it has run in this folder."""
    with Path("tally").open("a") as file:
        file.write(".")
    if fail:
        raise OSError("try later")
    return len(Path("tally").read_text())


def settings() -> str:
    return "x" * 50 + " postgres://app:Zq81vLp0w7@db/shop"
