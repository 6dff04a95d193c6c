"""A Pydantic AI agent with one tool, and the few lines that let evalspec call it."""

from functools import cache

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError

from evalspec.errors import TrialError

SHELVES = {"bolt": 140, "nut": 85, "washer": 12, "hinge": 0, "bracket": 31, "spring": 57}


class Answer(BaseModel):
    units: int


def stock(part: str) -> int | str:
    """How many units of a part are on the shelf. Name the part in the singular."""
    return SHELVES.get(part.lower(), f"No such part. There are: {', '.join(SHELVES)}.")


@cache
def clerk(model: str) -> Agent[None, Answer]:
    instructions = "You answer questions about a warehouse. Look up every part that you need."
    return Agent(model, instructions=instructions, tools=[stock], output_type=Answer)


async def answer(question: str, model: str) -> dict[str, int]:
    try:
        result = await clerk(model).run(question)
    except ModelAPIError as error:
        if isinstance(error, ModelHTTPError) and error.status_code == 400:
            raise  # a bad request, such as an overflowing context, is the agent's doing
        raise TrialError(str(error)) from error  # an outage is not, and must not score 0
    return {"units": result.output.units, "tokens": result.usage.total_tokens}
