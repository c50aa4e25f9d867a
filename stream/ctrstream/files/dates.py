"""One date or time of day as people spell it, turned into ISO 8601."""

import re
import unicodedata
from datetime import date
from functools import cache

from ctrstream.files import vocabulary

ORDERS = ("dmy", "mdy", "ymd")

_FILLERS = re.compile("|".join([*vocabulary.words("ignored_in_dates"), r"[\u3040-\u9fff\uac00-\ud7af]+"]))
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?:\.0|(?::(?P<minute>\d\d)(?P<seconds>:\d\d(?:\.\d+)?)?))?\s*(?:(?P<half>[ap])\.?m\.?|[h時时])?"
    r"\s*(?:(?:utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)|(?P<utc>z|utc|gmt))?"
)
_OLDER = {("months", "de"): {"mrz": 3}}  # As Windows has it.
_LONGEST = 60


def read_date(text: str) -> dict[str, str]:
    """The date under each order of day, month and year that gives one."""
    text = unicodedata.normalize("NFKC", text).lower()
    if len(text) > _LONGEST or re.search(r"[^\w\s,./()-]", text):
        return {}
    words = [word for word in re.findall(r"[0-9]+|[^\W0-9]+", text) if not _FILLERS.fullmatch(word)]
    for end in (0, -1):  # `mar` is Tuesday as well as March, so only a word to spare is a weekday.
        if len(words) in (2, 4) and _number("days", words[end]) is not None:
            del words[end]
    if len(words) == 1 and len(words[0]) == len("20270105"):
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    if len(words) != 3:
        return {}
    readings = {order: day for order in ORDERS if (day := _date(**dict(zip(order, words, strict=True))))}
    if readings and (len(words[0]) == 4 or not all(map(str.isdigit, words))):  # The spelling shows the order.
        return dict.fromkeys(ORDERS, next(iter(readings.values())))
    return readings


def _number(kind: str, word: str) -> int | None:
    """Of a month or a weekday, in the first language that has this name for one."""
    languages = ("en_GB", *vocabulary.DATE_LOCALES) if word.isalpha() else ()
    return next((names[word] for language in languages if word in (names := _names(kind, language))), None)


@cache
def _names(kind: str, language: str) -> dict[str, int]:
    from babel import Locale

    forms = getattr(Locale.parse(language), kind)
    names = [
        each
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for each in forms[context][width].items()
    ]
    words = {re.split(r"\W", name.lower())[0]: number for number, name in names}
    return (
        {word[:3]: number for word, number in words.items() if language in ("de", "es")}
        | words
        | _OLDER.get((kind, language), {})
    )


def _date(d: str, m: str, y: str) -> str | None:
    if len(y) not in (2, 4) or len(d) > 2:
        return None
    try:
        day = date(int(y) + 2000 * (len(y) == 2), int(_number("months", m) or m), int(d))
    except (ValueError, OverflowError):
        return None
    return None if len(y) == 2 and day.year > date.today().year + 1 else day.isoformat()  # 31/01/24 is not in 2031.


def read_clock(text: str) -> str | None:
    """A time of day, with its offset from UTC if it states one."""
    if len(text) > _LONGEST or not (match := _CLOCK.fullmatch(unicodedata.normalize("NFKC", text).strip().lower())):
        return None
    hour = int(match["hour"])
    if hour > (12 if match["half"] else 23):
        return None
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    zone = "Z" if match["utc"] else match["offset"] or ""
    return f"{hour:02}:{match['minute'] or '00'}{match['seconds'] or ':00'}{zone}"
