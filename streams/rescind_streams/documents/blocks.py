"""Reading text, Markdown and HTML as a row of headings, paragraphs, items and listings."""

import re
import textwrap
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from rescind_schema.api.commands import Format
from rescind_schema.errors import Invalid


class Shape(Enum):
    HEADING = auto()
    PARAGRAPH = auto()
    #: An item of a list or a row of a table.
    ITEM = auto()
    CODE = auto()


class Block(NamedTuple):
    shape: Shape
    text: str
    #: Of a heading: from 1 for a title to 6.
    level: int = 0


def read(text: str, format: Format) -> Iterator[Block]:
    """The text has only `\\n` for line ends. No block is blank."""
    reader = {"text": _plain, "markdown": _markdown, "html": _html}[format]
    return (block for block in reader(text) if block.text.strip())


def _plain(text: str) -> Iterator[Block]:
    return (Block(Shape.PARAGRAPH, part.strip("\n")) for part in text.split("\n\n"))


@cache
def _parser() -> MarkdownIt:
    """A passage keeps its inline markup, so only the blocks are parsed."""
    return MarkdownIt("commonmark").disable(["inline", "reference"])


def _markdown(text: str) -> Iterator[Block]:
    # Front matter would be read as a rule and a heading.
    if re.match(r"---\n[\w-]+:", text) and (end := text.find("\n---\n")) > 0:
        text = text[end + 5 :]
    lines, tokens = text.split("\n"), _parser().parse(text)
    for place, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or (token.level == 0 and "list" not in token.type)):
            continue
        source = "\n".join(lines[slice(*token.map)]).strip("\n")
        if token.type == "heading_open":
            yield Block(Shape.HEADING, tokens[place + 1].content, int(token.tag[1]))
        elif token.type == "html_block":
            yield from _html(source)
        elif token.type in ("fence", "code_block"):
            yield Block(Shape.CODE, source)
        elif token.type != "hr":
            yield Block(Shape.ITEM if is_item else Shape.PARAGRAPH, source)


#: What a reader of the page does not see, and what every page of a site repeats.
_LEFT_OUT = (
    "script, style, template, noscript, svg, nav, button, select, [hidden], [role=navigation], "
    "[role=search], body > footer, .navheader, .navfooter, .headerlink"
)
_SHAPES = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), Shape.HEADING),
    **dict.fromkeys(("li", "tr"), Shape.ITEM),
    "pre": Shape.CODE,
}
_BLOCKS = frozenset(
    "address article aside blockquote body caption dd details div dl dt fieldset figcaption figure "  # noqa: SIM905
    "footer form header hr main ol p section summary table ul".split()
).union(_SHAPES)
#: The parser's time grows with the square of the depth. No real page comes near this one.
_DEEPEST = 1_000
#: The tags that are never closed by the next of their kind.
_NESTING = re.compile(
    r"<(/?)(?:div|span|section|article|aside|nav|main|header|footer|details|figure|fieldset"
    r"|address|blockquote|pre|[uod]l|menu|table|b|i|em|strong|font|center)[\s>]",
    re.IGNORECASE,
)


def _html(text: str) -> Iterator[Block]:
    _check_depth(text)
    page = LexborHTMLParser(text)
    # The innermost go first, since removing a node frees all that is in it.
    for node in reversed(page.css(_LEFT_OUT)):
        node.decompose()
    if root := page.css_first("main, [role=main]") or page.body:
        yield from _Flow().of(root)


def _check_depth(text: str) -> None:
    depth = 0
    for closing in _NESTING.findall(text):
        if (depth := max(depth - 1, 0) if closing else depth + 1) > _DEEPEST:
            raise Invalid(f"its HTML is nested more than {_DEEPEST:,} deep")


class _Flow:
    """Gathers a page's words until an element begins or ends a block."""

    def __init__(self) -> None:
        self._words: list[str] = []
        #: The elements of `_SHAPES` that are open.
        self._within: list[str] = []

    def of(self, root: LexborNode) -> Iterator[Block]:
        stack = [(root, True)]
        while stack:
            node, entering = stack.pop()
            tag = node.tag or ""
            if tag == "-text":
                words = node.text_content or ""
                self._words.append(words if "pre" in self._within else words.replace("\n", " "))
                continue
            if tag in _BLOCKS:
                yield from self._boundary(tag, entering=entering)
            elif entering:
                self._words.append(_MARKS.get(tag, ""))
            if entering:
                stack.append((node, False))
                stack += ((child, True) for child in reversed([*node.iter(include_text=True)]))
        yield self._block()

    def _boundary(self, tag: str, *, entering: bool) -> Iterator[Block]:
        # The paragraphs in a row's cells belong to the row.
        if tag not in _SHAPES and self._within and self._within[-1] != "li":
            self._words.append(" ")
            return
        yield self._block()
        if tag in _SHAPES and entering:
            self._within.append(tag)
        elif tag in _SHAPES:
            self._within.pop()

    def _block(self) -> Block:
        text, self._words = "".join(self._words), []
        tag = self._within[-1] if self._within else ""
        if (shape := _SHAPES.get(tag, Shape.PARAGRAPH)) is Shape.CODE:
            return Block(shape, textwrap.dedent(text).strip("\n").rstrip())
        text = "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
        if shape is Shape.HEADING:
            return Block(shape, text, int(tag[1]))
        return Block(shape, f"- {text}" if text and tag == "li" else text)


_MARKS = {"br": "\n", "td": " | ", "th": " | "}
