"""How people spell numbers, dates and gaps. The patterns suit both Python's re and Arrow's RE2."""

import datetime
import re
from functools import lru_cache

_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
# Among labels, only what nobody would choose as one: "NA", "None" and "-" may well be labels.
LABEL_GAPS = frozenset({"?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_ERRORS})
_GAP_WORDS = "na n.a. n.a #na nd n.d. none nil missing nat inf -inf +inf infinity -infinity 无 空 缺失"
_GAP_SIGNS = "- -- --- – — —— . .. ... … / \\ * ?? ∞"
# Among numbers or dates, in lower case.
GAPS = frozenset({*map(str.lower, LABEL_GAPS), *_GAP_WORDS.split(), *_GAP_SIGNS.split()})

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\xa0\u202f\u2009\u3000’", "--    '"
)

CURRENCY = r"(?:R|US|A|C|HK)?\$|[€£¥￥₹₩₽]"
_LETTERS = "A-Za-zµμΩ°℃℉㎡²³·一-鿿"
NUMBER = (
    rf"^(?P<open>\(?)(?P<sign>[-+]?) ?(?P<currency>{CURRENCY}|) ?(?P<inner>[-(]?)"
    r"(?P<digits>[0-9][0-9.,]*(?:[ '][0-9]{3}[0-9.,]*)*|[.,][0-9]+)"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3}|D[-+][0-9]{2}|)"  # D is Fortran's
    rf" ?(?P<unit>%|{CURRENCY}|[{_LETTERS}][{_LETTERS}/]{{0,7}}|)(?P<close>[-)]?)$"
)


def _digits(decimal: str, thousands: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return rf"^(?:(?:[0-9]+|{western}|{indian})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)$"


DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}  # by decimal mark
PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    "|aug(?:ust)?|sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|(?:星期|周)?[一二三四五六日天])"
_PART = rf"[0-9]{{1,4}}|{_MONTH}"
# For lower-case text. Which of a, b and c is the year, the month and the day is settled a column at a time.
DATE = (
    rf"^(?:{_WEEKDAY},? )?(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/.年 ]) ?(?P<b>{_PART})(?:st|nd|rd|th)?"
    rf"(?:[-/.月, ] ?(?P<c>[0-9]{{1,4}})日?|月)?(?:[, (]+{_WEEKDAY}\)?)?"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?$"
)
A_DATE = "<date>"
_number, _date = re.compile(NUMBER), re.compile(DATE)
_digits_of = {mark: re.compile(pattern) for mark, pattern in DIGITS.items()}


def narrow(text: str) -> str:
    """Replace full-width characters and typographic signs. NFKC would also turn 10³ into 103."""
    return text.translate(_NARROW)


def is_gap(text: str) -> bool:
    return not text or text.lower() in GAPS


@lru_cache(maxsize=4096)
def unit_of(text: str) -> str | None:
    """Return None for a word, "" for a number, the letters for a number with a unit, and A_DATE."""
    if PLAIN.fullmatch(text):
        return ""
    text = narrow(text)
    if (number := _number.match(text)) and any(d.match(number["digits"]) for d in _digits_of.values()):
        return number["unit"] if any(map(str.isalpha, number["unit"])) else ""
    date = _date.match(text.lower())
    if date and (date["c"] or (4 in (len(date["a"]), len(date["b"])) and date["mark"] != " ")):
        return A_DATE
    return None


def is_value(text: str) -> bool:
    return unit_of(text) in ("", A_DATE)


def as_text(value: object) -> str:
    """Spell a sheet's cell, losing no digit."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)
