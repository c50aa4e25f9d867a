"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from ctrstream.settings import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "console") for line in block.splitlines()]
    return [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("$ ctronline")]


@pytest.mark.parametrize("page", [page for page in PAGES if ">>>" in page.read_text()], ids=lambda page: page.name)
def test_python_examples(page):
    assert doctest.testfile(str(page), module_relative=False).failed == 0


@pytest.mark.parametrize("name", ["analysis.md", "reference-method.md"])
def test_file_commands(name, tmp_path, monkeypatch):
    from click.testing import CliRunner

    from ctrstream.cli import main

    monkeypatch.chdir(tmp_path)
    assert commands(ROOT / "docs" / name)
    for arguments in commands(ROOT / "docs" / name):
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0, arguments


def test_the_readmes_commands_and_the_feature_example(deploy, redis, tmp_path, monkeypatch):
    deployment = deploy()
    for arguments in commands(ROOT / "README.md"):
        if arguments == ["worker", "&"]:
            deployment.worker()
        elif arguments != ["serve"]:
            with monkeypatch.context() as patch:
                patch.chdir(tmp_path)
                deployment.command(*arguments)
    deployment.wait_until_read()
    (example,), names = blocks(ROOT / "docs" / "features.md", "python"), {}
    exec(example.replace("redis://127.0.0.1:6379", redis.url).replace('"ctr"', repr(deployment.settings.prefix)), names)
    assert names["feature"] == names["features"][0]
    assert names["feature"].ctr == pytest.approx(names["row"]["next_ctr"], rel=0.5)


def test_the_example_settings_load():
    (example,) = blocks(ROOT / "docs" / "settings.md", "toml")
    assert load_settings(tomllib.loads(example)).calendars["japan"].country == "JP"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
