"""Which options of a multiple-choice question a reply chooses, however it is dressed.

In order of trust: the reply is an option; it states an answer; it opens or ends with one; it
mentions one. The expected value plays no part in this.
"""

import re
import unicodedata
from collections.abc import Iterator
from string import ascii_uppercase

from msgspec import Struct

from evalspec.patterns import Regex

MAX_READ = 20_000  # characters at each end of a longer reply

_MARKED = Regex(  # any other "####" opens a Markdown heading
    r"\\(?:boxed|fbox)\b|<(?:final_)?answer>|^#### (?=.*+\s*\Z|\W?\w\W?$)",
    re.IGNORECASE | re.MULTILINE,
)
_MARKUP = Regex(
    r"\\(?:text|math)\w*|\\[()\[\]]|</?[a-z_]{2,}>|</?[biu]>|[`${}]|^ *(?:#+|>|[-*•]) +"
    r"|(?<![\w)])[*_]+|[*_]+(?![\w(])|\*\*|(?<=\d),(?=\d{3}\b)",
    re.MULTILINE,
)
_EDGES = " \t\r\n.。!\"'“”‘’«»「」"  # noqa: RUF001
_ENDS = r"(?![A-Za-z\d_À-ɏ\u0370-\u052f]|[.,/]\d|[+#'’]\w?(?<![\s'’]))"  # noqa: RUF001
_STARTS = r"(?<![A-Za-z\d_À-ɏ\u0370-\u052f°/])(?<!\w[.'’])"  # noqa: RUF001
_LINKS = "is|was|or|and|because|since|as|but|which|given|based|for|due|here|seems|would|fits"
# "A" before a word is an article, "I" a pronoun, and a small letter needs a stop after it.
_LETTER = (
    rf"(?-i:(?![AI] (?!(?:{_LINKS})\b)[a-z])[A-Z]"
    r"|[a-z](?= *(?:[)\]:,\n]|\.(?!\w)|$|\b(?:or|because)\b)))"
    r"(?!-\w|\.[a-z]\.)"
)
_STATES = Regex(
    r"(?<!wrong )(?<!incorrect )(?<!\bother )(?<!tempting )"
    r"\b(?:answers?|(?:correct|right|best|final|my) (?:option|choice))"
    r"(?: to [^.:\n]{0,60}?)?(?: (?:is|are|would be|should be|must be|will be)\b *:?|\"? *[:=→-])"
    r"|\bfinal answer\b|(?m:^answer$)"
    r"|(?:答案|正解|答え|정답)(?:是|为|為|は|은)? *:?|(?:respuesta|réponse|antwort|resposta) *:",
    re.IGNORECASE,
)
_CHOOSES = Regex(
    r"\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with|go for)\b|[选選]择?"
    r"|\bleft with\b|, so(?= \(?(?-i:[A-Z])\W*$)",
    re.IGNORECASE,
)
_CONCLUDES = Regex(r"\W*(?:so|thus|therefore|hence|that leaves)\b", re.IGNORECASE)
_FILLER = Regex(
    r"(?:[\s:(\[【\"'“「]|(?:the|an?|option|choice|letter|either|both|probably|clearly|likely)\s)*",
    re.IGNORECASE,
)
_RIVAL = Regex(
    r"[\s.,()\]\"']*(?:\b(?:or|and|maybe|perhaps|possibly|also)\b|[/&或和、,])"
    r"(?:[\s,(\[\"']|\b(?:or|and|maybe|perhaps|possibly|also|option|answer:))*",
    re.IGNORECASE,
)
_GLOSS = Regex(r"[ .:()\]\"'–—-]*")
_DENIED_BEFORE = Regex(
    r"(?:\b(?:can)?not|n't|\bneither|\bnor|\brather than|\binstead of|\bunlike"
    r"|\brules? out|\bwhether|不是)"
    r"(?: be| choose| pick| the| option| answer| choice| an?)*[ :(\"']*$",
    re.IGNORECASE,
)
_DENIED_AFTER = Regex(
    r"[ )\]\"']*(?:(?:is|are|was|seems) (?:not|wrong|incorrect|false)"
    r"|isn't|doesn't|does not|cannot|[:-] (?:wrong|incorrect)\b)",
    re.IGNORECASE,
)
_AFFIRMED = Regex(
    r"[ )\]\"']*(?:is|seems|[:-](?= correct\W*(?:\n|$))) "
    r"(?:the )?(?:correct|right|best|answer)\b",
    re.IGNORECASE,
)
_DECLINES = Regex(r"(?:[Nn]one|[Nn]either|[B-HJ-Z](?= *(?:[.)\n]|$)))\b")
_SUPPOSES = Regex(r"\b[Ii]f [^.\n]{1,200} would be [^.\n]*")
_DETERMINER = Regex(rf"(?<= )no (?!(?:{_LINKS})\b)[a-z]")  # as in "there is no doubt"
# An option is asserted if it ends the opening clause. One that is a later subject is an aside.
_ASSERTS = Regex(r"(?:^|\bis|'s|\bdefinitely|\bclearly)[ (\"']*$", re.IGNORECASE)
_WAVERS = Regex(r"\b(?:actually|wait|however|but|guess)\b", re.IGNORECASE)
_CLAUSE_ENDS = Regex(r"[ )\"']*(?:[.,;!(\n]|because|since)|[^.\n]*\b(?:while|whereas) ")
_SUBJECT = Regex(
    r"\)?(?: \(\w\))? (?:is|are|was|has|would)\b(?! (?:also|too|more|possible|(?:the )?better))"
)
_SENTENCE_END = Regex(r"\n|(?<![A-Z])[.!?。](?:\s|$)|$")


def tidy(text: str) -> str:
    """Without Markdown, LaTeX and tags. A box or an answer tag becomes a stated answer."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\r\n", "\n")
    return re.sub(r"[ \t]+", " ", _MARKUP.sub("", _MARKED.sub(" answer: ", text))).strip()


class _Mention(Struct, frozen=True):
    index: int
    start: int
    end: int
    by_letter: bool


class Options:
    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = [tidy(text).strip(_EDGES) or tidy(text) for text in _without_labels(texts)]
        folded = [text.casefold() for text in self.texts]
        # Options that read alike are one option. Case alone may tell them apart, as CO from Co.
        self.first = [self.texts.index(t) if t else i for i, t in enumerate(self.texts)]
        self.by_text = {text: folded.index(text) for text in folded if text}
        self.by_text |= {text: self.texts.index(text) for text in self.texts if text}
        longest_first = sorted(filter(None, self.texts), key=len, reverse=True)
        spelt = "|".join(re.escape(text) for text in longest_first if not _is_letter(text))
        self.pattern = re.compile(
            rf"(?:{_STARTS}|(?<=[A-Z]/))(?:(?<![^\w]-)(?<!^-)({spelt or '(?!)'})|{_LETTER}){_ENDS}",
            re.IGNORECASE,
        )

    def meant_by(self, expected: str) -> set[int]:
        """Two options if it is the text of one and the letter of another."""
        text = tidy(expected)
        if found := self._whole(text):
            return found
        mentions = list(self._mentions(text))
        labelled = {mention.index for mention in mentions}  # as in "B. Paris"
        return labelled if len(labelled) == 1 and len(mentions) == 2 else set()

    def chosen_in(self, reply: str) -> set[int]:
        if len(reply) > 2 * MAX_READ:
            reply = f"{reply[:MAX_READ]}\n{reply[-MAX_READ:]}"
        text = tidy(reply)
        if len(_STATES.findall(text)) > 1:
            text = _SUPPOSES.sub("", text)
        if whole := self._whole(text):
            letter = self._of_letter(text.strip(_EDGES))  # which may be another option's text
            return whole if letter is None else {letter}
        mentions = list(self._mentions(text))
        held = [mention for mention in mentions if not _is_denied(text, mention)]
        for statement in list(_STATES.finditer(text))[-1:]:
            start = _end_of(_FILLER, text, statement.end())
            if _DECLINES.match(text, start) and all(m.start != start for m in mentions):
                return set()
        return (
            self._stated(_STATES, text, held)
            or {m.index for m in held if _AFFIRMED.match(text, m.end)}
            or self._stated(_CHOOSES, text, held)
            or self._framed(text, held)
            or {mention.index for mention in _without_asides(text, held)}
        )

    def _of_letter(self, letter: str) -> int | None:
        index = ascii_uppercase.find(letter.upper()) if _is_letter(letter) else -1
        return self.first[index] if 0 <= index < len(self.texts) else None

    def _of_text(self, text: str) -> int | None:
        return self.by_text.get(text, self.by_text.get(text.casefold()))

    def _whole(self, text: str) -> set[int]:
        bare = text.strip(_EDGES) or text
        found = (self._of_text(bare), self._of_letter(bare.strip("()[]【】:")))
        return {index for index in found if index is not None}

    def _mentions(self, text: str) -> Iterator[_Mention]:
        for found in self.pattern.finditer(text):
            if found[0] == "no" and _DETERMINER.match(text, found.start()):
                continue
            by_letter = not found[1]
            index = self._of_letter(found[0]) if by_letter else self._of_text(found[0])
            if (index := self._of_text(found[0]) if index is None else index) is not None:
                yield _Mention(index, *found.span(), by_letter)

    def _stated(self, marker: Regex, text: str, held: list[_Mention]) -> set[int]:
        """The last statement that names any option counts, since a reply may correct itself."""
        found: set[int] = set()
        later = len(text) + 1
        for statement in reversed(list(marker.finditer(text))[-20:]):
            start = _end_of(_FILLER, text, statement.end())
            end = _SENTENCE_END.search(text, start).end()  # type: ignore[union-attr]
            after = [mention for mention in held if mention.start >= statement.end()]
            if after and after[0].start <= start:
                run = _run(text, after)
            else:
                run = [mention for mention in after if mention.start < end]
            if found and not (run and run[-1].start > later):
                break  # unless it runs on into the later one, as in "\\boxed{A} or \\boxed{B}"
            found, later = found | {mention.index for mention in run}, statement.start()
        return found

    def _framed(self, text: str, held: list[_Mention]) -> set[int]:
        """A conclusion or a last line that is an option, else a letter that opens the reply."""
        opening = [m for m in held if m.by_letter and _opens_line(text, m)]
        last = max(text.rfind("\n"), text.rfind(". ", 0, -2)) + 1
        if _CONCLUDES.match(text, last) and (ending := [m for m in held if m.start >= last]):
            return {mention.index for mention in ending}
        above, _, last_line = text.rpartition("\n")
        # Lone letters on several lines are a list of them, not reasoning and then an answer.
        rivals = any(text[m.end : m.end + 1] == "\n" for m in opening)
        read = self.meant_by if above.rstrip().endswith(":") else self._whole
        if above and not rivals and (alone := read(last_line)):
            return alone
        if opening and opening[0].start <= 1 and text[opening[0].end :][:1] in ".):]\n":
            run = _run(text, held)
            # Other lines may discuss the rest, but not carry on a list that this one began.
            if len(opening) == 1 or re.match(r"\W*\n\s*\w{3}", text[run[-1].end :]):
                return {mention.index for mention in run}
        return set()


def _run(text: str, mentions: list[_Mention]) -> list[_Mention]:
    """The first mention, and those joined to it: "B or C", "B. Paris", "Paris (B)"."""
    run = mentions[:1]
    for mention in mentions[1:]:
        gap = (text, run[-1].end, mention.start)
        glosses = mention.by_letter != run[-1].by_letter and _GLOSS.fullmatch(*gap)
        between = text[run[-1].end : mention.start]
        new_clause = _SUBJECT.match(text, mention.end) or (
            "\n\n" in between and not run[-1].by_letter
        )
        listed = mention.by_letter and between.strip(" \n()") == ""
        if new_clause or not (glosses or listed or _RIVAL.fullmatch(*gap)):
            break
        run.append(mention)
    return run


def _without_asides(text: str, held: list[_Mention]) -> list[_Mention]:
    """ "Paris, while Rome is in Italy" chooses Paris."""
    run = _run(text, held)
    is_firm = run and _ASSERTS.search(text, 0, run[0].start) and not _WAVERS.search(text)
    if is_firm and _CLAUSE_ENDS.match(text, run[-1].end):
        return run + [m for m in held[len(run) :] if not _SUBJECT.match(text, m.end)]
    return held


def _opens_line(text: str, mention: _Mention) -> bool:
    return text[max(0, mention.start - 2) : mention.start].rstrip("([")[-1:] in "\n"


def _end_of(pattern: Regex, text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _is_denied(text: str, mention: _Mention) -> bool:
    before = text[max(0, mention.start - 30) : mention.start]
    return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, mention.end))


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text.isalpha()


def _without_labels(texts: tuple[str, ...]) -> list[str]:
    """Options may come with their letters, as in "(A) Paris"."""
    pairs = zip(ascii_uppercase, texts, strict=False)
    labels = [re.match(rf"\(?{letter}[.):] *(?=\S)", text, re.IGNORECASE) for letter, text in pairs]
    if not all(labels):
        return list(texts)
    return [text[label.end() :] for text, label in zip(texts, labels, strict=True) if label]
