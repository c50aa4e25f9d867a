"""Optional packages."""

from importlib.util import find_spec

from ctronline.errors import InputError


def require_extra(extra: str, module: str, asked_by: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise InputError(f"{asked_by} needs the extra: in the project's folder, pip install '.[{extra}]'.")
