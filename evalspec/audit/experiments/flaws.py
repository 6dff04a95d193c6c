"""The ways in which a real output can be wrong and still get credit, each with its fix."""

from msgspec import Struct

from evalspec.audit.experiment import Experiment
from evalspec.plugins import Correction


class Flaw(Struct, frozen=True):
    seen: str
    advice: str
    partial: bool = False  # whether a second metric is the usual way to catch it


class Wrong(Struct, frozen=True):
    flaw: Flaw
    correction: Correction
    shown: str = ""


def worthless(on: Experiment, flaw: Flaw, shown: str = "") -> Wrong:
    return Wrong(flaw, Correction(on.worst), shown)


# Of one answer.
_EXTRACT = "Extract the one answer that the output gives, and compare it with `use: exact_match`."
DENIED = Flaw("they name the expected value only to deny it", _EXTRACT)
HEDGED = Flaw("they list the expected value among other answers", _EXTRACT)
OTHER = Flaw("they mention the expected value but settle on another answer", _EXTRACT)
INSIDE = Flaw(
    "the expected value is only part of a longer word or number in them",
    "Match whole words, or use `use: numeric_match` or `use: choice_match`.",
)
FRAGMENT = Flaw(
    "they are only a fragment of the expected value",
    "Check that the answer and the expected value are not swapped in the test.",
)
BRIEF = Flaw(
    "they are under half of the expected text, and being short costs nothing",
    "It measures precision alone. Count recall too, or add a brevity penalty.",
)
CHANGED = Flaw(
    "they give another value than the expected one",
    "See what the metric's tidying or tolerance throws away, and add one as an example "
    "that must fail.",
)
CONTRARY = Flaw(
    "they share most words with the expected text, but negate it or change a number",
    "Overlap cannot see that. Check the deciding fact itself, or use a judge.",
)
OVERLOOKED = Flaw(
    "they differ from the expected value in a number, a unit, a bracket or a word that it does "
    "not compare",
    "Compare the whole answer, and add one as an example that must fail.",
)
UNEVEN = Flaw(
    "their number is wrong, though one as far off on the other side would fail",
    "Look for digits that are cut off, as by `int`, or a difference without `abs`.",
)
ERROR = Flaw("they are error messages, not answers", "Report errors as such, with `map.error`.")
TOLERATED = Flaw(
    "their number is wrong, and the tolerance is so wide that it accepts many other scenarios' "
    "answers too",
    "Set `tolerance` by the kind of answer: 0 for years, counts and ids.",
)
MISREAD = Flaw(
    "they give another answer, but the extraction picks out the expected one",
    "Extract the final answer, and the whole of it.",
)
FALLBACK = Flaw(
    "no answer is found in them, and a default or a guess happens to be the expected one",
    "Make no answer a wrong answer, as `default('')` and `use: choice_match` do.",
)
ERASED = Flaw(
    "its tidying drops all that is not ASCII, which leaves nothing of either side to differ",
    "Keep the letters of every script, as `\\w` does.",
)
THOUGHT = Flaw(
    "the credit is for words in their reasoning, not in their answer",
    "Score `output.split('</think>') | last`.",
)
LOOKALIKE = Flaw(
    "they score less once curly quotes and other such characters are made plain",
    "Normalise the text before looking for phrases in it.",
)
OPPOSITE = Flaw(
    "the metric finds a word inside its own opposite", "Compare the whole word with `==`, not `in`."
)

# Of lists, records and tool calls.
REPEATED = Flaw(
    "they repeat an item, and each repeat is counted", "Pass the output through `| unique` first."
)
DROPPED = Flaw(
    "they leave out part of what is expected and still get the best score",
    "Count what is missing too, as `use: set_f1` does, or compare the lengths.",
    partial=True,
)
PADDED = Flaw(
    "they list far more than is expected, and wrong items cost nothing",
    "Cut the list to a fixed length, or count wrong items too, as `use: set_f1` does.",
    partial=True,
)
EXTRA = Flaw(
    "they add or repeat items that are not expected, and that costs nothing",
    "Compare both ways, and the lengths too: a subset or a set hides what is added.",
    partial=True,
)
GUESSES = Flaw(
    "they give several answers, and pass if any one is right",
    "Score one answer, chosen without the expected value, or call it pass@k.",
    partial=True,
)
ITEMS = Flaw(
    "some of their items are wrong, and anything would pass in their place",
    "Compare the items too, as `use: set_f1` does.",
    partial=True,
)
REORDERED = Flaw(
    "the order is asked for and theirs is wrong, but the metric ignores order",
    "Compare the lists as they stand, with `use: exact_match` or `use: ndcg`.",
    partial=True,
)
FIELD = Flaw(
    "a field differs from the expected one, and the metric never looks at its value",
    "Compare the values too, as `use: exact_match` does.",
    partial=True,
)
ABSENT = Flaw(
    "an expected field is missing from them, and only the fields that they give are compared",
    "Go through the expected fields, not the output's.",
    partial=True,
)
INVENTED = Flaw(
    "they add a field or an argument that nobody asked for, and only the expected are compared",
    "Fail fields that are not expected, as `use: exact_match` does.",
    partial=True,
)
FAILED = Flaw(
    "a tool call that failed is counted as done",
    "Score `tool_calls | rejectattr('is_error')`, or the environment's `state`.",
    partial=True,
)
UNDONE = Flaw(
    "a test or another required part failed, was skipped or never ran, and is counted as done",
    "Require the status that means success, instead of ruling out those that mean failure.",
)
