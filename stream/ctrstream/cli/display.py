"""Progress bars and summaries."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from numba.core import event
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from ctrstream.files.problems import Problems

SOME_ROWS_UNUSABLE = 3  # Exit status.

# Ids and file names are users' text, so nothing is read as markup.
console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, _: object) -> None:
        if not self.shown:
            self.shown = True
            errors.print("Compiling for this CPU. This happens once, and takes about half a minute.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. There is a bar only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


def say(text: str = "") -> None:
    console.print(text, soft_wrap=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text, and the others are numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    say(f"\n{title}")
    console.print(table)


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == " " else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def say_each(lines: Sequence[str]) -> None:
    for line in lines:
        say(line)


def exit_on_problems(problems: Problems) -> None:
    if problems:
        for line in problems.describe():
            errors.print(printable(line))
        sys.exit(SOME_ROWS_UNUSABLE)
