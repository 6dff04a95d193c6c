import json
import os
import shutil
import zipfile
from pathlib import Path

import inspect_ai
from inspect_ai import Epochs, Task
from inspect_ai.dataset import Sample
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import Score, accuracy, match, mean, model_graded_qa, scorer
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolError, tool
from model import CAPITALS, question

os.environ["LAB_BASE_URL"] = os.environ["OPENAI_BASE_URL"]
os.environ["LAB_API_KEY"] = "none"
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEh"
    "QGAhKmMIQAAAABJRU5ErkJggg=="
)
LONG = "Answer with the name alone. " * 6  # long enough to become an attachment


@tool
def weather():
    async def execute(city: str):
        """The weather in a city.

        Args:
            city: Its name.
        """
        if city == "Atlantis":
            raise ToolError("There is no such city.")
        return f"It is 18 degrees in {city}. " + "The wind is light. " * 8

    return execute


@scorer(metrics={"*": [mean()]})
def style():
    async def score(state, target):
        text = state.output.completion
        return Score(value={"letters": len(text), "bare": "P" if "*" in text else "C"})

    return score


@scorer(metrics=[accuracy()])
def undecided():
    async def score(state, target):
        return Score(value=float("nan") if state.sample_id == "Peru" else "yes")

    return score


def capitals(number, *more):
    pairs = [*CAPITALS.items()][:number]
    samples = [
        Sample(question(country), target=city, id=country, metadata={"letters": len(city)})
        for country, city in pairs
    ]
    return [*samples, *more]


def keep(task, model, name, **options):
    kind = name.rpartition(".")[2]
    model = f"openai-api/lab/{model}"
    (log,) = inspect_ai.eval(task, model=model, log_format=kind, display="none", **options)
    Path("out", name).parent.mkdir(exist_ok=True)
    return shutil.copy(log.location, Path("out", name))


for name in ("plain", "bold"):
    solver = [system_message(LONG), generate()]
    task = Task(capitals(4), solver=solver, scorer=[match(), style()], epochs=2, name="capitals")
    keep(task, name, f"capitals/{name}.eval")
keep(Task(capitals(4), scorer=match(), name="capitals"), "plain", "no_system_prompt.eval")

picture = [ContentText(text="What is the weather in Oslo?"), ContentImage(image=PIXEL)]
asks = [
    Sample("What is the weather in Paris?", target=["mild", "warm"]),
    Sample("What is the weather in Atlantis?", target="wet"),
    Sample("Check the weather in Lima for ever.", target="mild"),
    Sample([ChatMessageUser(content=picture)], target="mild"),
]
solver = [system_message(LONG), use_tools(weather()), generate()]
task = Task(asks, solver=solver, scorer=model_graded_qa(), message_limit=7, name="weather")
tools = keep(task, "plain", "tools.eval")
convert_eval_logs_to_chunked(str(tools), "out/chunked")
keep(task, "plain", "tools.json", limit=2)

narnia = Sample(question("Narnia"), target="Cair Paravel", id="Narnia")
task = Task(capitals(3, narnia), scorer=[match(), undecided()], name="capitals")
keep(task, "plain", "errors.eval", fail_on_error=False)
task = Task(capitals(2, narnia, *capitals(5)[3:]), scorer=match(), name="capitals")
keep(task, "plain", "unfinished.eval", max_samples=1)
task = Task(capitals(2), scorer=match(), epochs=Epochs(2, ["mean", "max"]), name="capitals")
keep(task, "plain", "reducers.eval")


def without_tracebacks(fields):
    return {key: "" if key.startswith("traceback") else value for key, value in fields.items()}


for path in ("out/errors.eval", "out/unfinished.eval"):  # tracebacks name the machine's folders
    with zipfile.ZipFile(path) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members:
            archive.writestr(member, json.dumps(json.loads(data, object_hook=without_tracebacks)))
