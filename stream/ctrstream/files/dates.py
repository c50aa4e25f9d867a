"""One date or time of day as people spell it, turned into ISO 8601."""

import re
import unicodedata
from datetime import date

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = (
    "january jan januar janvier janv enero ene",
    "february feb februar février févr febrero",
    "march mar märz mär mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre déc diciembre dic",
)
_MONTH_NUMBERS = {name: str(number) for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_FILLERS = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|de|[年月日火水木金土년월일]")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?:\.0|(?::(?P<minute>\d\d)(?P<seconds>:\d\d(?:\.\d+)?)?))?\s*(?:(?P<half>[ap])\.?m\.?|[h時时])?"
    r"\s*(?:(?:utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)|(?P<utc>z|utc|gmt))?"
)
_LONGEST = 60


def read_date(text: str) -> dict[str, str]:
    """The date under each order of day, month and year that gives one."""
    text = unicodedata.normalize("NFKC", text).lower()
    if len(text) > _LONGEST or re.search(r"[^\w\s,./()-]", text):
        return {}
    words = [word for word in re.findall(r"[0-9]+|[^\W0-9]+", text) if not _FILLERS.fullmatch(word)]
    if len(words) == 1 and len(words[0]) == len("20270105"):
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    if len(words) != 3:
        return {}
    readings = {order: day for order in ORDERS if (day := _date(**dict(zip(order, words, strict=True))))}
    if readings and (len(words[0]) == 4 or not all(map(str.isdigit, words))):  # The spelling shows the order.
        return dict.fromkeys(ORDERS, next(iter(readings.values())))
    return readings


def _date(d: str, m: str, y: str) -> str | None:
    if len(y) not in (2, 4) or len(d) > 2:
        return None
    try:
        day = date(int(y) + 2000 * (len(y) == 2), int(_MONTH_NUMBERS.get(m, m)), int(d))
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
