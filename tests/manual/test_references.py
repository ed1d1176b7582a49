"""What the manual names exists, and what exists is named."""

import re
from urllib.parse import unquote, urlsplit

import pytest
import typer.main

from syncline.commands.app import app
from syncline.project.schemas import schemas
from syncline_connectors import registry
from tests.access.rules import RULES
from tests.manual.pages import PAGES, ROOT, anchors, blocks, code_spans, links, name_of, rows

SYNCLINE = typer.main.get_command(app)
TARGETS = set(re.findall(r"^([\w-]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE))
every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def resolves(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return bool(parts.scheme) or (target.exists() and (not parts.fragment or parts.fragment in anchors(target)))


def calls(page, program):
    """What follows the program's name, in each command that the page shows."""
    scripts = [block.text for block in blocks(page) if block.language in ("sh", "console")]
    pattern = rf"(?:^|^\$ |&& |=\S+ ){program} (.*?)(?= +#| &&| >|$)"
    return [call for text in (*scripts, *code_spans(page)) for call in re.findall(pattern, text, re.MULTILINE)]


def subcommands(command):
    return getattr(command, "commands", {})


def flags(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts if flag.startswith("--"))}


def named(call):
    """Each command that it names, as its words: `failures ignore|resolve` names two. None if a word is no command."""
    found = {(): SYNCLINE}
    for word in call.split():
        if not re.fullmatch(r"[a-z][a-z|-]*", word) or not all(map(subcommands, found.values())):
            break
        found = {(*at, name): subcommands(it).get(name) for at, it in found.items() for name in word.split("|")}
        if None in found.values():
            return None
    return found


def exists(call):
    commands = named(call)
    return commands is not None and all(set(re.findall(r"--[\w-]+", call)) <= flags(it) for it in commands.values())


def command_table():
    """The calls in the first column of the command's reference."""
    cells = [cell for cell, _ in rows(ROOT / "docs/cli.md", under="Commands")]
    return [call for cell in cells for call in re.findall(r"`(.+?)`", cell)]


def every_command(command=SYNCLINE, at=()):
    for name, it in subcommands(command).items():
        if it.params or not subcommands(it):
            yield (*at, name), it
        yield from every_command(it, (*at, name))


@every_page
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


@every_page
def test_commands_flags_and_make_targets_exist(page):
    assert [call for call in calls(page, "syncline") if not exists(call)] == []
    assert {call.split()[0] for call in calls(page, "make")} <= TARGETS


def test_what_does_not_exist_is_found():
    page = ROOT / "docs/cli.md"
    assert [resolves(page, link) for link in ("#commands", "#comands", "api.md", "ap.md")] == [True, False] * 2
    shown = ("run a --full", "run a --ful", "failures ignore|resolve A", "failures ignore|drop A", "--version", "rum")
    assert [exists(call) for call in shown] == [True, False] * 3
    assert {"init shop", "up", "apply"} <= set(calls(ROOT / "docs/tutorial.md", "syncline"))


def test_command_reference_has_every_command_and_flag_and_no_other():
    assert [call for call in command_table() if not exists(call)] == []
    listed = {}
    for call in command_table():
        for words in named(call):
            listed.setdefault(words, set()).update(re.findall(r"--[\w-]+", call))
    explained_below = {"--help", "--json", "--limit", "--cursor", "--yes", "--no-wait", "--mode", "--local", "--data"}
    missing = {words: flags(it) - explained_below - listed.get(words, set()) for words, it in every_command()}
    assert {words: lacks for words, lacks in missing.items() if lacks or words not in listed} == {}


def test_every_route_is_described_and_no_other():
    def plain(path):
        return re.sub(r"\{\w+\}", "{}", path)

    spans = [span for page in PAGES for span in code_spans(page)]
    shown = {plain(found[1]) for span in spans if (found := re.match(r"(?:GET|PUT|POST|DELETE) (/v1/[^?\s]+)", span))}
    assert shown ^ {plain(route.split()[1]) for route in RULES if " /v1/" in route} == set()


def test_readme_or_the_list_of_systems_leads_to_every_page():
    indexes = (ROOT / "README.md", ROOT / "docs/connectors/README.md")
    reached = {(index.parent / link.partition("#")[0]).resolve() for index in indexes for link in links(index)}
    folders = {ROOT / "docs/connectors/reference", ROOT / "examples"} & reached
    assert [name_of(page) for page in PAGES[1:] if page not in reached and folders.isdisjoint(page.parents)] == []


@pytest.mark.parametrize("kind", ["task", "syncline"])
def test_every_key_of_a_file_is_explained_or_shown(kind):
    def keys(schema):
        if isinstance(schema, dict):
            yield from schema.get("properties", ())
            schema = list(schema.values())
        for part in schema if isinstance(schema, list) else ():
            yield from keys(part)

    written = [page for page in PAGES if page.parent.name != "reference"]
    code = [text for page in written for text in (*code_spans(page), *(block.text for block in blocks(page)))]
    assert set(keys(schemas()[kind])) - set(re.findall(r"\w+", " ".join(code))) == set()


def test_list_of_systems_has_every_connector_with_what_it_can_do():
    listed = [row for row in rows(ROOT / "docs/connectors/README.md", under="Systems") if len(row) == 5 and row[1]]
    can = {}
    for _, channel_type, read, write, verified in listed:
        assert verified.startswith(("Real server", "Stand-in"))
        reads, writes = can.get(channel_type.strip("`"), (False, False))
        can[channel_type.strip("`")] = (reads or read != "No", writes or write != "No")
    connectors = {name: registry.connector_for(name) for name in registry.channel_types()}
    assert can == {name: (bool(it.source_options), bool(it.actions)) for name, it in connectors.items()}


def test_a_page_that_lists_its_connectors_actions_lists_them_all():
    lists = {
        page: re.search(r"(?:with the actions|The actions are) (.*?`\S*)\.\s", page.read_text(), re.DOTALL)
        for page in PAGES
    }
    listed = {page.stem.replace("-", "_"): set(re.findall(r"`(\w+)`", it[1])) for page, it in lists.items() if it}
    assert "postgres" in listed
    assert listed == {name: set(registry.connector_for(name).actions) for name in listed}
