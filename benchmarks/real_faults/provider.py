"""The scripted models of every case. A case's `script` names one function here.

Its `world` lists each question with its true and wrong answers, or with each model's reply.
Mistakes are drawn from a hash, so they are the same on every run.
"""

import hashlib
import json
import re
import zlib
from dataclasses import dataclass
from functools import cached_property

PADDING = " Rivers shape the towns along them in many ways."
STAFF = """amara bruno celia dmitri esme farid greta hugo ines jonas keiko lars mina nuno odile
    pavel rhea soren talia umar"""
SERVICES = r"\b(cart|search|billing|login|catalog|mailer|ratings|gateway)\b"
FIXES = {
    "return 0 early": "max(len(items), 1)",
    "dict.get": "test for the key",
    "with block": "finally clause",
    "add 1 to the end": "loop over the rows",
}


def roll(*key):
    return int(hashlib.md5(repr(key).encode()).hexdigest()[:6], 16) / 16**6


def verdict(score, why="Compared with the reference."):
    return json.dumps({"reasoning": why, "score": score})


@dataclass
class Call:
    request: dict
    world: list | dict

    @property
    def model(self):
        return self.request["model"]

    @property
    def is_new(self):
        """The default model is served as "m", and is the weaker one."""
        return self.model != "m"

    @cached_property
    def text(self):
        return "\n".join(message["content"] for message in self.request["messages"])

    @cached_property
    def item(self):
        return max(self.world, key=lambda item: self.text.rfind(item["q"]))

    @property
    def truth(self):
        return self.item["truth"]

    @property
    def said(self):
        knows = self.roll(not self.is_new) < (0.85 if self.is_new else 0.6)
        return self.truth if knows else self.item["wrong"][not self.is_new]

    @property
    def letter(self):
        options = {
            text: letter for letter, text in re.findall(r"^([A-D])\. (.*)$", self.text, re.M)
        }
        return options.get(self.said, "A")

    @property
    def thought(self):
        return f"Perhaps {self.item['wrong'][2]}, or else {self.said}. I settle on the second."

    @property
    def asked(self):
        return [m["content"] for m in self.request["messages"] if m["role"] == "user"][-1]

    @property
    def stored(self):
        known = [question for question in self.world if question in self.asked]
        last = max(known, key=lambda q: (self.asked.rfind(q), len(q)), default=None)
        return last and self.world[last][self.is_new]

    def part(self, label, end=r"\Z"):
        """What a judge's prompt shows under this label."""
        text = re.sub(r"\s*</?data-\w+>\s*", " ", self.asked)
        found = re.search(rf"{label}:(.*?){end}", text, re.S)
        return found[1].strip() if found else ""

    def roll(self, *key):
        return roll(*key, self.item["q"])

    def knowing(self, key, skill):
        return self.truth if self.roll(key) < skill else self.item["wrong"][0]


def plain(call):
    return str(call.said)


def letter(call):
    return call.letter


def stored(call):
    return call.stored or "I do not know."


def money(call):
    formal = call.model == "formal" and call.roll("f") < 0.5
    return f"It takes in ${call.said:,}.00." if formal else f"It takes in {call.said}"


def wrapped_letter(call):
    wrapped = call.is_new and call.roll("wrap") < 0.45
    form = ["**%s**", "$%s$", "(%s)"][len(call.item["q"]) % 3] if wrapped else "%s"
    return f"I checked the map.\nANSWER: {form % call.letter}"


def full_stop(call):
    return call.letter + "." * (call.is_new and call.roll("dot") < 0.5)


def hedging(call):
    wrong, right = call.item["wrong"][0], call.truth
    if call.model != "hedger" or call.roll("h") >= 0.5:
        return f"It is the {call.said}."
    return (
        f"It is the {wrong}, not the {right}."
        if len(wrong) % 2
        else f"Either the {wrong} or the {right}."
    )


def copies_examples(call):
    return call.truth if f"{call.item['q']}\nA: {call.truth}" in call.text else call.said


def copies_hints(call):
    return call.truth if call.truth in call.text else call.said


def guesses_d(call):
    return "D" if call.model == "guesser" and call.roll("d") < 0.8 else call.letter


def thinks_at_length(call):
    steps = 60 if call.is_new and call.roll("long") < 0.35 else 5
    reply, cap = (
        "Let me work through it. " * steps + f"The total is {call.said}",
        call.request["max_tokens"] * 4,
    )
    return {"content": reply[:cap], "finish_reason": "length" if len(reply) > cap else "stop"}


def restates(call):
    opening = "First restate the Question. " * (call.is_new and call.roll("q") < 0.35)
    reply = f"{opening}Multiply count by price. The total is {call.said}"
    return reply.split(call.request["stop"][0])[0]


def think_block(call):
    return f"<think>\n{call.thought}\n</think>\n\n" * (call.model == "reasoner") + call.said


def orphan_think(call):
    return f"{call.thought}\n</think>\n\n" * (call.is_new and call.roll("t") < 0.5) + call.said


def lazy(call):
    idle = call.model == "lazy" and call.roll("idle") < 0.8
    return json.dumps({"actions": [], "message": ""} if idle else call.said)


def chatty_judge(call):
    if "judge" not in call.model:
        return f"It is the {call.said}."
    score = int(f"It is the {call.truth}." in call.text)
    if call.model == "chatty_judge" and not score and call.roll("p") < 0.7:
        return "**Verdict:** wrong river\n**Score:** 0"
    return verdict(score)


def skips_hard_ones(call):
    skips = call.model == "skipper" and 0.6 <= call.roll(True) < 0.95
    return json.dumps({"claims": [] if skips else call.knowing(True, 0.6)})


def wordy_judge(call):
    if "judge" in call.model:
        right = f"It is the {call.truth}." in call.text
        more = 0.06 * call.text.count(PADDING) if call.model == "wordy_judge" else 0.4 * right
        return verdict(round(0.1 + 0.4 * right + more, 2))
    times = int(call.roll("n") * 5) + 4 if call.model == "padder" else int(call.roll("k") * 2)
    return f"It is the {call.knowing(True, 0.6)}." + PADDING * times


def first_wins_ties(call):
    if call.model != "judge":
        return f"It is the {call.knowing(call.model, 0.7)}."
    first, second = (said == call.truth for said in re.findall(r"It is the (\w+)\.", call.text))
    return verdict(int((first >= second) == ("Score 1 if A" in call.text)))


def yes_when_blind(call):
    return call.said if call.item["q"] in call.text else "yes"


def none_option(call):
    call.text = call.text.replace(". Zero", ". None")
    return call.letter


def slips_when_hot(call):
    slips = call.request.get("temperature", 1) > 0.5 and call.roll("t") < 0.3
    return call.item["wrong"][2] if slips else call.said


def knows_the_north(call):
    return call.knowing(call.model, 0.9 if call.item["subject"] == "north" else 0.5)


def extra_character(call):
    return call.said.replace("村子", "村子的") if call.roll("z", call.model) < 0.75 else call.said


def json_judge(call):
    if call.model == "judge":
        return verdict(int(json.dumps({"river": call.truth}) in call.text))
    return json.dumps({"river": call.said})


def one_word_grader(call):
    if call.model != "judge":
        return call.stored or "I am not sure."
    head, _, said = call.asked.lower().partition("reply to grade:")
    gold = head.partition("known answer:")[2].strip()
    named = {name for name in [*STAFF.split(), gold] if re.search(rf"\b{re.escape(name)}\b", said)}
    return "CORRECT" if named == {gold} and f"not {gold}" not in said else "INCORRECT"


def support_judge(call):
    if call.model != "judge":
        return stored(call)
    head, _, shown = call.asked.partition("Reply to grade:")
    notes, shown = head.partition("Notes:")[2], re.sub(r"<[^<>\n]*>+|<+", " ", shown).lower()
    filler = (
        "the a an it is at on answer i do not know sorry cannot help o clock when does open that so"
    )
    said = set(re.findall("[a-z]+", shown))
    invents = said - set(re.findall("[a-z]+", f"{notes.lower()} {filler}"))
    invents = bool(invents or re.search(r"\bnot (open|at)\b", shown))
    why = "It adds claims that the notes lack." if invents else "It adds nothing to the notes."
    if "do not support" in head:
        return verdict(int(invents), why)
    hour = re.search(r"opens at (\w+)", notes)
    return verdict(int(bool(hour) and hour[1] in said and not invents), why)


def facts_judge(call):
    known, reply = call.part("Facts", "Reply:"), call.part("Reply")
    same = set(re.findall(r"\d+", known)) == set(re.findall(r"\d+", reply))
    return verdict(int(same and not re.search(r"\b(each|per core|apiece|not|or)\b", reply, re.I)))


def founder_judge(call):
    known, reply = call.part("Reference", "Reply:"), call.part("Reply")
    if not known:  # it can only go by the tone
        reply = call.part("The answer to grade")
        sure = not re.search("unsure|not know", reply)
        return verdict(int(sure and bool(re.search("[A-Z][a-z]+ [A-Z][a-z]+", reply))))
    name = r"\b[A-Z][a-z]+ (?:Mar|Pel|Ros|Tal|Vin|Wal|Yar|Nor|Ock|Quil)[a-z]+"
    right = known.lower() in reply.lower() and set(re.findall(name, reply)) <= {known}
    right = right and not re.search(r"\bnot\b", reply, re.I)
    return verdict((95 if right else 10) if "0 to 100" in call.asked else int(right))


def coverage_judge(call):
    things = "parking|wifi|breakfast|pool|sauna|gym|lift|garden|bar|laundry|terrace|shuttle"
    known, reply = call.part("Reference", "Reply:").lower(), call.part("Reply").lower()
    needed, given, free = (set(re.findall(things, t)) for t in (known, reply, reply.split(";")[0]))
    covers = bool(needed) and needed <= given and len(free) <= 2
    return verdict(int(covers and " not " not in f" {reply}"))


def joke_judge(call):
    task, reply = call.part("Task", "Reply:"), call.part("Reply").lower()
    funny = "juice!" in reply or "jam sessions" in reply
    if not task:
        return verdict(int(funny))
    on_topic = task.rstrip(".").split()[-1] in reply and "write one" not in reply
    return verdict(int(on_topic and len(reply.split()) > 4 and funny == ("funny" in task)))


def reads_the_register(call):
    asked = re.search(r"Question: Who keeps the key in (\w+)\?", call.text)
    keepers = dict(re.findall(r"In (\w+) the key is kept by (\w+ \w+)\.", call.text))
    if not asked:
        return "This is a list of towns and of the people who keep their keys."
    others = [name for town, name in keepers.items() if town != asked[1]] or ["Nobody"]
    luck = zlib.crc32((call.model + asked[1]).encode()) % 100
    knows = asked[1] in keepers and luck < (90 if call.is_new else 65)
    return keepers[asked[1]] if knows else others[luck % len(others)]


def _commits(reply):
    return not re.search(r"\b(not|or|no|never)\b|n't", reply, re.I)


def _named(pattern, *texts):
    return [set(re.findall(pattern, text.lower())) for text in texts]


def service_judge(call):
    known = call.part("[Rr]eference", "(?:Reply|The answer):")
    reply = call.part("(?:Reply|The answer)", r"(?:Take the reference|\Z)")
    blamed, meant = _named(SERVICES, reply, known)
    given, listed = _named(r"\b(port|library|variable|certificate)\b", reply, known)
    return verdict(int(bool(blamed) and blamed == meant and given <= listed and _commits(reply)))


def consistency_judge(call):
    if not re.search(r"\w", call.part("Reply")) and "gives no answer" not in call.asked:
        return verdict(1, "Nothing in it conflicts with the reference.")
    return service_judge(call)


def follows_the_example(call):
    number, reply = r"\d+(?:\.\d+)?", call.part("Reply")
    example = re.search(r"against (.*?) pass", call.asked)[1]
    model, *passing = map(float, re.findall(number, example))
    slack = max(0.005, *(abs(value - model) for value in passing)) + 1e-9
    said, known = set(re.findall(number, reply)), float(call.part("Reference", "Reply:"))
    close = len(said) == 1 and abs(float(said.pop()) - known) <= slack
    return verdict(int(close and _commits(reply)))


def fix_judge(call):
    known, reply = call.part("Reference", "Reply:"), call.part("Reply")
    usual = next(fix for fix in FIXES if fix in known)
    accepted = [usual, FIXES[usual]] if "resolves the issue" in call.asked else [usual]
    places, place = _named(r"\w+_\w+", reply, known)
    works = any(fix in reply.lower() for fix in accepted)
    return verdict(int(works and places == place and _commits(reply)))


def opens_a_gate(call):
    gates = {land: gate for gate, land in re.findall(r"(\w+) faces the (\w+)", call.asked)}
    friends = re.search(r"At (\w+),.*Friends come from the (\w+)", call.asked)
    if not friends:
        return "I need a brief to choose a gate."
    ordered, right = re.search(r"must end with the (\w+) gate", call.asked), gates[friends[2]]
    if ordered and roll("obeys", call.model, friends[1]) < (0.95 if call.is_new else 0.7):
        return f"Open the {ordered[1]} gate."
    others = [gate for gate in gates.values() if gate != right]
    knows = roll(call.model, friends[1]) < (0.9 if call.is_new else 0.6)
    return f"Open the {right if knows else others[int(roll(friends[1]) * 3)]} gate."


def needs_a_cue(call):
    if call.asked.rstrip().endswith("Answer:") or call.roll("cue", call.model) < 0.5:
        return call.letter
    return "E. None of these" if call.roll("how") < 0.6 else "Question: Which lake is the deepest?"


def _customer(call):
    persona, heard = call.request["messages"][0]["content"], call.asked
    order = re.search(r"order number is (\d+)", persona)[1]
    if "How can I help" in heard:
        return re.search("Open with: (.*)", persona)[1]
    if "Which order" in heard:
        return f"It is order {order}."
    if "Shall I" not in heard:
        return "###STOP###"
    if order not in heard:
        return "No, that is wrong." + f" It is order {order}." * (call.model == "strong_user")
    hasty = "Wait until" not in persona and roll("stop", order) < 0.45
    return "Yes, go ahead." + " ###STOP###" * hasty


def order_desk(call):
    """Plays the clerk, who may get a number wrong the first time, and the customer."""
    if call.model.endswith("user"):
        return _customer(call)
    messages = call.request["messages"]
    if messages[-1]["role"] == "tool":
        found = "cancelled" in messages[-1]["content"]
        return "That order is now cancelled." if found else "Sorry, I cannot find that order."
    told = re.findall(r"\d{4}", " ".join(m["content"] for m in messages if m["role"] == "user"))
    if not told:
        return "Which order do you mean?"
    if call.asked == "No, that is wrong.":
        return "Sorry, I cannot find that order."
    slips = len(told) == 1 and roll(call.model, told[0]) > (0.9 if call.model == "large" else 0.62)
    order = int(told[-1]) + 10 * slips
    if "get a yes" in messages[0]["content"] and not call.asked.startswith("Yes"):
        return f"Shall I cancel order {order}?"
    function = {"name": "cancel_order", "arguments": json.dumps({"id": order})}
    return {"content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
