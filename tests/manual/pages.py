"""The manual's pages, as a Markdown parser sees them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    @property
    def file(self):
        """Of the project, if its first line names one."""
        named = re.match(r"# (\S+\.yaml|functions/\S+\.py)\b", self.text)
        return named[1] if named else None

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page, *types):
    return [child for token in _tokens(page) for child in token.children or () if child.type in types]


def blocks(page):
    return [Block(page, it.map[0] + 1, it.info, it.content) for it in _tokens(page) if it.type == "fence"]


def code_spans(page):
    return [span.content for span in _inline(page, "code_inline")]


def links(page):
    return [link.attrs.get("href") or link.attrs["src"] for link in _inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens, seen = _tokens(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def rows(page, under):
    """Of the tables under this heading, each as its cells' Markdown."""
    found, row, heading = [], [], None
    for before, token in pairwise(_tokens(page)):
        if before.type == "heading_open":
            heading = token.content
        elif before.type == "td_open" and heading == under:
            row.append(token.content)
        elif token.type == "tr_close" and row:
            found.append(row)
            row = []
    return found
