"""The manual's links lead somewhere, and its commands and Python names exist."""

import pkgutil
import re
import shlex
from contextlib import suppress
from pathlib import Path

import click
import pytest

from agent.cli import main

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# A line of a script or a unit file, as far as any comment, redirection or next command.
COMMAND_LINE = re.compile(r"^ *(?:\$ )?(?:sudo |ExecStart=\S*/)?wayfix ((?:(?! [#>|&]).)*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse(words, command=main, parent=None):
    """Reads a command line as `wayfix` would, and runs nothing."""
    context = click.Context(command, parent)
    if not isinstance(command, click.Group):
        command.parse_args(context, words)
        return
    name_at = sum(isinstance(parameter, click.Argument) for parameter in command.params)
    if words[name_at:] and words[0] not in ("--help", "--version"):
        _, subcommand, rest = command.resolve_command(context, words[name_at:])
        parse(rest, subcommand, context)


@pytest.fixture
def any_file_exists(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))


@each_page
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_is_within_two_links_of_the_index():
    listed = {file for file, _ in links(INDEX) if file.suffix == ".md"}
    assert set(PAGES[1:]) - listed - {file for page in listed for file, _ in links(page)} <= {INDEX}


def test_the_index_names_every_command():
    assert [name for name in main.list_commands(None) if f"`{name}`" not in INDEX.read_text()] == []


@each_page
def test_commands_parse(page, any_file_exists):
    for _, block in BLOCK.findall(page.read_text()):
        for line in COMMAND_LINE.findall(block):
            parse(shlex.split(line))
    for mention in re.findall(r"`(?:sudo )?wayfix ([^`\\]+)`", prose(page)):
        with suppress(click.BadParameter):  # a sentence may leave arguments out, or put placeholders for them
            parse(shlex.split(mention))


@pytest.mark.parametrize(
    "line",
    ["trian a -o b", "train a", "train a -o b --fast", "survey a stand --at 1", "survey a fly", "bundle eat"],
)
def test_a_wrong_command_does_not_parse(line, any_file_exists):
    with pytest.raises(click.UsageError):
        parse(line.split())


@each_page
def test_python_names_exist(page):
    package, text = r"(?:agent|models|firmware_bridge)\.[\w.]+", page.read_text()
    for name in re.findall(rf"`({package})\(", text):
        assert callable(pkgutil.resolve_name(name))
    for module, names in re.findall(rf"^from ({package}) import (.+)", text, re.MULTILINE):
        for name in names.split(", "):
            pkgutil.resolve_name(f"{module}:{name}")
