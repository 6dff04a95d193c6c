"""lm-evaluation-harness: `samples_TASK_DATE.jsonl`, with `results_DATE.json` beside it."""

import ast
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalspec.importers.log_file import LogFile
from evalspec.importers.sample import Caveat, Entry, Figure, Sample, is_number
from evalspec.importers.spans import Spans, text_of
from evalspec.importers.spool import Spool
from evalspec.plugins import Score, importer
from evalspec.trace import OBSERVABLE, Exchange, Message, ModelCall, Usage
from evalspec.transcripts import is_message, read_transcript
from evalspec.values import Row, digest, json_or_text, listed

_DATE = r"\d{4}-\d\d-\d\dT[\d.:-]+"
_NAME = re.compile(rf"samples_(?P<task>.+?)(?:_(?P<date>{_DATE}))?")
_NO_METRICS = frozenset(
    ["doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"]
)
_OPERATIONAL = ("base_url", "num_concurrent", "max_retries", "timeout", "device", "batch_size")


def _is_results(log: LogFile) -> bool:
    return log.head_has("results", "group_subtasks") or log.head_has("results", "configs")


def _recognises(log: LogFile) -> bool:
    return log.head_has("doc_id", "resps") or _is_results(log)


@importer("lm-eval", recognises=_recognises, together=True)
def read(logs: list[LogFile]) -> Iterator[Entry]:
    """A results file stands for the samples beside it or, if a script saved it, within it."""
    files: dict[Path, LogFile] = {}
    for log in logs:
        if found := _samples_beside(log) if _is_results(log) else [log]:
            files |= {samples.path.resolve(): samples for samples in found}
        else:
            with log.reading("lm-eval"):
                yield from _samples_within(log)
        log.forget_head()
    results_in = lru_cache(maxsize=1)(_results)  # one file may be about hundreds of tasks
    for log in files.values():
        named = _NAME.fullmatch(log.stem)
        task, date = named.group("task", "date") if named else (None, None)
        results = results_in(log.path.parent, date)
        tasks = results.get("results", ())
        # Early versions name a file after the model's arguments, and then the task.
        task = task or max((t for t in tasks if log.stem.endswith(f"_{t}")), key=len, default=None)
        with log.reading("lm-eval"):
            yield from _Task(log, task, date, results if task in tasks else {}).read(log.rows())


def _samples_beside(results: LogFile) -> list[LogFile]:
    dated = re.search(rf"_{_DATE}$", results.stem)
    pattern = f"samples_*{dated[0]}.jsonl*" if dated else "*_*.jsonl*"
    found = map(LogFile, sorted(results.path.parent.glob(pattern)))
    return [log for log in found if dated or log.head_has("doc_id", "resps")]


def _samples_within(log: LogFile) -> Iterator[Entry]:
    (results,) = log.documents()
    if not results.get("samples"):
        yield Caveat(f"{log} holds only totals. Run lm-eval with --log_samples.")
    for task, rows in (results.get("samples") or {}).items():
        yield from _Task(log, task, None, results).read(rows)


def _results(folder: Path, date: str | None) -> Row:
    name = f"*_{date}.json" if date else "results*.json"
    found = [*folder.glob(name)] or [*folder.glob(f"{name}.gz")]
    if len(found) != 1:
        return {}
    log = LogFile(found[0])
    with log.reading("lm-eval"):
        (results,) = log.documents()
        return dict(results)


@dataclass
class _Task:
    log: LogFile
    name: str | None
    date: str | None
    results: Row

    def __post_init__(self) -> None:
        self.config: Row = self.results.get("configs", {}).get(self.name) or {}
        self.reported: Row = self.results.get("results", {}).get(self.name) or {}
        self.about: Row = {"task": self.name, "source": str(self.log), **self._agent()}
        self.metrics: dict[str, tuple[str, str]] = {}  # ours, to its name and filter in lm-eval
        self.pooled: set[str] = set()
        self.unusable: dict[str, None] = {}

    def _agent(self) -> Row:
        if not self.results:  # lm-eval names the folder after the model
            folder = self.log.path.resolve().parent.name if self.name else self.log.stem
            return {"agent": folder.replace("__", "/"), "settings": {"run": self.date}}
        config = self.results.get("config") or {}
        arguments = _arguments(config.get("model_args"))
        settings = {
            "shots": self.results.get("n-shot", {}).get(self.name),
            **{key: value for key, value in arguments.items() if key not in _OPERATIONAL},
            **_arguments(config.get("gen_kwargs")),
            "backend": config.get("model"),
            **{key: self.results.get(key) for key in ("system_instruction", "chat_template_sha")},
            "prompt": [self.config.get(key) for key in ("description", "doc_to_text")],
        }
        name = (
            self.results.get("model_name") or arguments.get("pretrained") or arguments.get("model")
        )
        return {"agent": name or config.get("model") or self.log.stem, "settings": settings}

    def read(self, logged: Iterable[Row]) -> Iterator[Entry]:
        total = 0
        with closing(Spool[Row]()) as spool:
            for row in logged:  # a row for each document and filter
                spool.add(row["doc_id"], row)
            for rows in spool.groups():
                total += 1
                yield self._sample(rows)
        if is_number(counted := self.reported.get("sample_len")) and total < counted:
            message = f"is cut short: it has {total:,} of the {counted:,} documents that its"
            raise self.log.error(f"{message} results file counts. Copy it again")
        yield from map(self._figure, self.metrics)
        if self.unusable:
            yield Caveat(
                f"{listed(self.unusable)} in {self.name or self.log} cannot be compared by "
                "scenario: lm-eval computes it over all documents, and logs no number for each.",
                self.name,
            )
        if not self.results:
            yield Caveat(
                f"{self.log} has no results file beside it, so its model and lm-eval's own figures "
                f'are unknown. The agent is named "{self.about["agent"]}" after its path.',
                self.name,
            )

    def _sample(self, rows: list[Row]) -> Sample:
        row = rows[0]
        sample = Sample(
            **self.about,
            id=row["doc_id"],
            fields=row["doc"] if isinstance(row["doc"], dict) else {},
            identity=row["doc"],  # the prompt around it belongs to the agent
            key=self.date and [self.date, self.about["agent"], self.name, row["doc_id"]],
        )
        given = row["arguments"]
        requests = [[*r.values()] for r in given.values()] if isinstance(given, dict) else given
        generates = len(requests[0]) > 1 and isinstance(requests[0][1], dict)
        (self._generation if generates else _likelihoods)(sample, row, requests)
        filters = [f["name"] for f in self.config.get("filter_list") or ()]
        filters = filters or ["none"]  # early versions name none in a row, but keep their order
        for number, filtered in enumerate(rows):
            name = filters[number] if number < len(filters) else f"filter {number + 1}"
            sample.scores |= self._scores(filtered, filtered.get("filter", name), generates)
        return sample

    def _generation(self, sample: Sample, row: Row, requests: list[list[Any]]) -> None:
        spans, prompts = Spans(), [_messages(request[0]) for request in requests]
        responses = [[given] if isinstance(given, str) else given for given in row["resps"]]
        for sent, (_, options, *_), replies in zip(prompts, requests, responses, strict=True):
            for text in replies:
                reply = Message.of("assistant", text)
                call = ModelCall(sample.agent, sent, reply, "unknown", options=options)
                spans.model_call(call, Usage())
        sent, sample.output = prompts[0], responses[0][0]
        sample.input, sample.expected = text_of(sent, "user", last=True), _target(row["target"])
        if (choices := self.config.get("doc_to_choice")) and str(row["target"]).isdecimal():
            sample.expected = choices[int(row["target"])] if isinstance(choices, list) else None
        sample.messages = [*sent, Message.of("assistant", sample.output)]
        sample.spans, sample.observed = spans.all, OBSERVABLE

    def _scores(self, row: Row, filter: str, generates: bool) -> dict[str, Score]:
        scores = {}
        others = (key for key in row if key not in _NO_METRICS and not key.endswith("_hash"))
        for metric in row.get("metrics") or others:
            value = row.get(metric)
            own = "log_likelihood" if metric == "perplexity" else metric  # that is what is logged
            name = own if filter == "none" else f"{own},{filter}"
            if value and isinstance(value, list) and all(isinstance(v, bool) for v in value):
                self.pooled.add(name)
                value = sum(value) / len(value)
            if is_number(value) and metric != "bypass":
                self.metrics[name] = (metric, filter)
                answer = {"answer": row["filtered_resps"][0]} if generates else None
                scores[name] = Score(float(value), answer)
            elif value is not None:
                self.unusable[metric] = None
        return scores

    def _figure(self, name: str) -> Figure:
        metric, filter = self.metrics[name]
        value = self.reported.get(f"{metric},{filter}")
        higher = self.results.get("higher_is_better", {}).get(self.name, {}).get(metric)
        declared = {m.get("metric"): m for m in self.config.get("metric_list") or ()}
        aggregation, why = str(declared.get(metric, {}).get("aggregation", "mean")), ""
        if metric == "perplexity":
            value, higher = -math.log(value) if is_number(value) and value > 0 else None, True
        elif name in self.pooled:
            why = "lm-eval pools the checks of all documents, and evalspec weighs each alike."
        elif aggregation != "mean":
            how = aggregation if aggregation.isidentifier() else "a function of the task's own"
            why = f"lm-eval aggregates it with {how}, and evalspec takes the mean."
        better: Any = "lower" if higher is False else "higher"
        return Figure(**self.about, metric=name, value=value, why=why, better=better)


def _arguments(given: Any) -> Row:
    if isinstance(given, str):
        return dict(pair.partition("=")[::2] for pair in given.split(",") if pair)
    return given or {}


def _messages(prompt: Any) -> list[Message]:
    """For a chat API, the prompt is a list that holds the JSON of the messages."""
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str):
        prompt = json_or_text(prompt[0])
    if isinstance(prompt, list) and prompt and all(map(is_message, prompt)):
        return read_transcript(prompt)
    return [Message.of("user", str(prompt))]


def _target(target: Any) -> Any:
    """lm-eval logs a list of answers as Python prints it, and GSM8K's with the working."""
    if isinstance(target, str) and target.startswith(("['", '["')) and len(target) < 100_000:
        with suppress(ValueError, SyntaxError):
            return [str(item) for item in ast.literal_eval(target)]
    return target.rpartition("\n#### ")[2] if isinstance(target, str) else target


def _likelihoods(sample: Sample, row: Row, requests: list[list[Any]]) -> None:
    """The model wrote nothing: it rated given text. Its output is the likeliest option."""
    rated = [r[0] if isinstance(r, list) else r for r in row["filtered_resps"]]
    likelihoods = [float(value) for value in rated]
    finite = [value if math.isfinite(value) else None for value in likelihoods]
    spans = Spans()
    spans.add(Exchange(sample.agent, requests, {"log_likelihoods": finite}), usage=Usage())
    sample.spans, sample.observed = spans.all, frozenset(["tool_calls"])
    sample.input = text_of(_messages(requests[0][0]), "user", last=True)
    if len(requests) == 1:
        sample.output = {"log_likelihood": finite[0]}
        return
    if "acc_mutual_info" in row:  # the second half rates each option without the question
        requests = requests[: len(requests) // 2]
    contexts_differ = len({digest(request[0]) for request in requests}) > 1
    choices = [str(request[0 if contexts_differ else 1]).strip() for request in requests]
    sample.output = choices[max(range(len(choices)), key=likelihoods.__getitem__)]
    sample.fields = sample.fields | {"choices": choices}
    if not contexts_differ:
        sample.expected = _right_option(row, choices, sample.output)


def _right_option(row: Row, choices: list[str], chosen: str) -> Any:
    """The target is an option, its index or a list of indexes. `acc` settles which "2" means."""
    target = str(row["target"]).strip()
    indexes = json_or_text(target)
    readings: list[Any] = []
    with suppress(TypeError, IndexError):
        readings.append(
            [choices[n] for n in indexes] if isinstance(indexes, list) else [choices[indexes]]
        )
    readings += [[target]] if target in choices else []
    fitting = (r for r in readings if "acc" not in row or (chosen in r) == row["acc"])
    right = next(fitting, None)
    return right[0] if right and len(right) == 1 else right
