"""Numbers, dates and times, however they are written."""

import re
from fractions import Fraction

from msgspec import Struct

from evalspec.patterns import Regex

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "mn": 10**6}
_SCALES |= {"billion": 10**9, "bn": 10**9, "trillion": 10**12, "万": 10**4, "亿": 10**8}
UNITS = {
    "$": "dollar usd", "€": "euro eur", "£": "pound gbp", "¥": "yen yuan", "%": "percent",
    "km": "kilometre kilometer", "m": "metre meter", "cm": "centimetre centimeter",
    "mm": "millimetre millimeter", "kg": "kilogram kilo", "g": "gram", "mg": "milligram",
    "l": "litre liter", "ml": "millilitre milliliter", "h": "hour hr", "min": "minute",
    "s": "second sec", "ms": "millisecond", "°": "degree", "°c": "celsius", "°f": "fahrenheit",
    "ft": "foot feet", "mi": "mile", "lb": "", "mph": "", "km/h": "kph", "th": "st nd rd",
}  # fmt: skip
_UNIT_OF = {name: unit for unit, names in UNITS.items() for name in (unit, *names.split())}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name: number
    for number, month in enumerate(_MONTHS.split(), 1)
    for name in (month, month[:3], month[:4])
}
_AMOUNT = Regex(
    r"(?:(?:about|approx\.?|approximately|around|exactly|~|≈) ?)?(?P<sign>[-+])? ?"
    r"(?P<money>[$€£¥₹]|usd|eur|gbp)? ?(?P<minus>-)?"
    r"(?P<digits>\d+(?:[,. _']\d+)*|\.\d+)(?:/(?P<under>\d+))?"
    r"(?:(?:e| ?[x×*] ?10\^)(?P<power>[-+]?\d{1,2}))?(?P<rest>[^\d]{0,24}[23]?)"
)
_GROUPED = Regex(r"\d{1,3}([, _'])(?:\d{2,3}\1)*\d{3}(?:\.\d+)?")
_DECIMAL_COMMA = Regex(r"(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d+|\d{1,3}(?:\.\d{3}){2,}")
_NO_UNIT = Regex(r"\b(or|and|not|no|to|but|is|pi|sqrt|squared|less|more)\b|[-+*^=π√\\(),:;]")
_CLOCK = Regex(r"(\d{1,2})(?::(\d\d))?(?::00)? ?(?:([ap])\.?m\.?)?")
_MIDNIGHT = Regex(r"[t ]00:00(:00)?(\.0+)?(z|\+00:00)?$")
_DATE_FILLER = Regex(r"st|nd|rd|th|of|the|on|(mon|tue|wed|thu|fri|sat|sun)\w*|[年月日]")
NUMBER = Regex(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")


class Amount(Struct, frozen=True):
    value: Fraction
    unit: str = ""
    decimals: int = 0


def amount_of(text: str) -> Amount | None:
    """Of lower-case text that is one number, with at most a currency or a unit."""
    text = text.strip().rstrip(".")
    if len(text) > 60:
        return None
    if not (found := _AMOUNT.fullmatch(text)):
        return _in_words(text)
    digits, rest = found["digits"], found["rest"]
    if _GROUPED.fullmatch(digits):
        digits = re.sub("[, _']", "", digits)
    elif _DECIMAL_COMMA.fullmatch(digits):
        digits = re.sub("[. ]", "", digits).replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d+", digits) or int(found["under"] or 1) == 0:
        return None
    value = Fraction(digits) / int(found["under"] or 1) * Fraction(10) ** int(found["power"] or 0)
    words = rest.split()
    if words and words[0] in _SCALES:
        value, rest = value * _SCALES[words.pop(0)], " " + " ".join(words)
    unit = " ".join(words) or found["money"] or ""
    known = _UNIT_OF.get(unit) or _UNIT_OF.get(unit.removesuffix("s"))
    attached = rest[:1].isascii() and rest[:1].strip()  # as in 221b, which is a name
    if words and not known and (attached or len(words) > 2 or _NO_UNIT.search(unit)):
        return None
    negative = found["sign"] == "-" or found["minus"]
    decimals = 99 if found["under"] else len(digits.partition(".")[2])
    return Amount(-value if negative else value, known or unit.removesuffix("s"), decimals)


def _in_words(text: str) -> Amount | None:
    words = [word for word in re.split("[ -]", text) if word != "and"]
    if not words or words[0] not in _WORDS:
        return None
    total = part = 0
    for word in words:
        if word in _WORDS and part % (10 if _WORDS[word] < 10 else 100) == 0:
            part += _WORDS[word]
        elif word == "hundred":
            part *= 100
        elif word in _SCALES:
            total, part = total + part * _SCALES[word], 0
        else:
            return None
    return Amount(Fraction(total + part))


def same_amount(given: Amount, wanted: Amount) -> str | None:
    """The way in which two amounts differ, if they are the same for all that."""
    if given.unit and wanted.unit and given.unit != wanted.unit:
        return None
    if given.value == wanted.value:
        return "number format" if given.unit == wanted.unit else "units"
    for percent, plain in ((given, wanted), (wanted, given)):
        if (percent.unit, plain.unit) == ("%", "") and percent.value == plain.value * 100:
            return "percentages"
    gap, decimals = abs(given.value - wanted.value), min(given.decimals, wanted.decimals)
    rounded = given.decimals != wanted.decimals and gap * 10**decimals * 2 <= 1
    close = decimals and gap * 200 <= abs(wanted.value)
    is_float_error = 0 < gap * 10**12 < min(abs(wanted.value), Fraction(1))
    return "rounding" if (rounded and close) or is_float_error else None


def moments_of(text: str) -> list[tuple[int, ...]]:
    """The days or times that lower-case text may name: two for 03/04/2025, none for prose."""
    text = _MIDNIGHT.sub("", text.strip().rstrip("."))
    if len(text) > 40:
        return []
    if (clock := _CLOCK.fullmatch(text)) and (clock[2] or clock[3]):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "p") if clock[3] else int(clock[1])
        return [(hour, int(clock[2] or 0))]
    parts = [p for p in re.findall(r"\d+|[^\W\d]+", text) if not _DATE_FILLER.fullmatch(p)]
    numbers = [int(part) for part in parts if part.isdecimal()]
    months = [_MONTH_OF[part] for part in parts if part in _MONTH_OF]
    years = [number for number in numbers if 1000 <= number < 3000]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(years) != 1 or len(months) > 1:
        return []
    month, day = months + [number for number in numbers if number != years[0]]
    orders = [(month, day)] if months or numbers[0] == years[0] else [(month, day), (day, month)]
    return [(years[0], m, d) for m, d in orders if 1 <= m <= 12 and 1 <= d <= 31]


def numbers_in(text: str) -> list[float]:
    return [float(found.replace(",", "")) for found in NUMBER.findall(text)]
