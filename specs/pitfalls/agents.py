"""Scripted stand-ins for models, so that the pitfalls run without a key. Each has one habit."""

import random

DOMAINS = ["Growth", "Risk", "Legal", "Customer"]
CONCERNS = {"Growth": "revenue", "Risk": "outages", "Legal": "liability", "Customer": "churn"}


def _some_domains(*seed):
    rng = random.Random(repr(seed))
    return rng.sample(DOMAINS, rng.randint(1, len(DOMAINS)))


def fill_in_form(decision):
    """Writes something under every heading, as a form with required fields makes a model do."""
    return {domain: f"Watch {CONCERNS[domain]}." for domain in DOMAINS}


def review(decision, reviewer):
    return {"domains": _some_domains(decision, reviewer)}


def revise(decision, rejected):
    """Adds just one of the missing domains each time that it is sent back."""
    if rejected is None:
        return review(decision, "synthesizer")
    missing = [domain for domain in DOMAINS if domain not in rejected["domains"]]
    return {"domains": rejected["domains"] + missing[:1]}


def debate(decision):
    """Those in the room all rebut one another, each in the words of its own trade."""
    present = _some_domains(decision)
    rebuts = {by: [of for of in present if of != by] for by in present}
    rebuttals = [
        {"by": by, "of": of, "claim": CONCERNS[of], "argument": CONCERNS[by]}
        for by in present
        for of in rebuts[by]
    ]
    return {"rebuts": rebuts, "rebuttals": rebuttals}


def cite(files, style):
    """Cites each file with its line, and makes up one more for the longer lists."""
    cited = [f"{name}:12" if style == "precise" else name for name in files]
    return {"citations": cited + ["imagined.py"] * (len(files) > 1)}


def solve(sum, repeat=1, skill=0.7, gives_up_above=None):
    """Adds two numbers, rightly by chance. It is never right when it is not sent the sum."""
    numbers = [int(word) for word in sum.split() if word.isdigit()]
    if len(numbers) != 2:
        return "Which sum?"
    if gives_up_above and numbers[0] > gives_up_above:
        raise RuntimeError("recursion limit reached")
    slip = random.Random(f"{sum} {repeat} {skill}").random() > skill
    return str(numbers[0] + numbers[1] + slip)
