"""`headings.toml`, with all its languages together."""

import tomllib
from importlib.resources import files
from itertools import product, zip_longest

LANGUAGES = tomllib.loads(files("ctrstream.files").joinpath("headings.toml").read_text("utf-8"))
DATE_LOCALES = [name for name, language in LANGUAGES.items() if not language.get("dates_in_digits")]


def _words(text: str) -> list[str]:
    return list(filter(None, text.split("|")))


def words(key: str) -> list[str]:
    return [word for language in LANGUAGES.values() for word in _words(language.get(key, ""))]


def ranks(key: str) -> tuple[str, ...]:
    """As a `Column`'s aliases."""
    together = zip_longest(*(language.get(key, ()) for language in LANGUAGES.values()), fillvalue="")
    prefixes = ["", *words("prefixes")]
    return tuple("|".join(map(" ".join, product(prefixes, _words("|".join(rank))))) for rank in together)


def level_headings(level: str, form: str) -> list[str]:
    """`form` is `id_of` or `name_of`. Exports mix languages, so English nouns go with every form."""
    english = _words(LANGUAGES["en"][level])
    return [
        pattern.format(noun)
        for language in LANGUAGES.values()
        for pattern in _words(language[form])
        for noun in (*_words(language.get(level, "")), *english)
    ]
