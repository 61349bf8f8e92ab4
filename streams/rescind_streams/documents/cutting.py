"""Cutting a document into passages, so that an edit moves few boundaries.

A splitter that fills each chunk up to a size lets one longer sentence shift every cut after it.
Here, whether a passage ends after a block depends on that block alone. A paragraph that ends a
sentence ends its passage, and so does the end of a list. Labels, items and the sentences of a very
long paragraph are joined until one of them ends the passage by the luck of its checksum.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from zlib import crc32

from rescind_schema.api.commands import Format
from rescind_streams.documents import blocks
from rescind_streams.documents.blocks import Block, Shape
from rescind_streams.rules.syncing import Passage

#: Goes into each document's digest, so that all are cut anew when these rules change.
EDITION = 1
FORMATS: dict[str, Format] = {
    **dict.fromkeys((".txt", ".text", ".rst"), "text"),
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
}

#: Short blocks are joined to about this many characters.
_USUAL = 400
#: A longer block is cut up. An embedder reads little more.
_LONGEST_BLOCK = 1_500
#: Where luck has not ended a passage by now, its length does.
_LONGEST_PASSAGE = 2_500
_HEADING_CHARS = 200
#: Up to and with a line's end, or the space after a sentence, or else 400 characters. Linear.
_SENTENCE = re.compile(r"(?s).{1,400}?(?:\n|[.!?] |[\u3002\uff01\uff1f])|.{1,400}\s|.{1,400}")
_FULL_STOPS = tuple(".!?\u3002\uff01\uff1f\u0964\u061f")
_CLOSERS = "\"')]*_`\u2019\u201d\u00bb"


class _Piece(NamedTuple):
    #: With what separates it from the next.
    text: str
    ends_passage: bool


def format_of(name: str) -> Format:
    return FORMATS.get(PurePosixPath(name).suffix.lower(), "markdown")


def tidy(text: str) -> str:
    """The same text, whichever editor or system saved it."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return "\n".join(map(str.rstrip, text.split("\n"))) + "\n"


def cut(text: str, format: Format) -> list[Passage]:
    return [
        Passage(headings, body)
        for headings, section in _sections(blocks.read(tidy(text), format))
        for body in _joined(_pieces_of(section))
    ]


def _sections(found: Iterable[Block]) -> Iterator[tuple[tuple[str, ...], list[Block]]]:
    """The blocks under each heading. A heading with nothing under it is itself content."""
    above: list[Block] = []
    section: list[Block] = []
    for block in (*found, Block(Shape.HEADING, "")):
        if block.shape is not Shape.HEADING:
            section.append(block)
            continue
        path = tuple(" ".join(each.text.split())[:_HEADING_CHARS] for each in above)
        if section:
            yield path, section
        elif above and block.level <= above[-1].level:
            yield path[:-1], [Block(Shape.PARAGRAPH, above[-1].text)]
        above, section = [*(each for each in above if each.level < block.level), block], []


def _pieces_of(section: list[Block]) -> Iterator[_Piece]:
    for block, following in zip(section, [*section[1:], None], strict=True):
        yield from _pieces(block)
        if block.shape is Shape.ITEM and following and following.shape is Shape.PARAGRAPH:
            yield _Piece("", True)


def _pieces(block: Block) -> Iterator[_Piece]:
    text = block.text
    if len(text) > _LONGEST_BLOCK:
        *sentences, last = _SENTENCE.findall(text)
        yield from (_Piece(each, _is_lucky(each)) for each in sentences)
        yield _Piece(last, True)
    elif text.rstrip(_CLOSERS).endswith((":", "\uff1a")):
        yield _Piece(f"{text}\n\n", False)
    elif block.shape is Shape.ITEM:
        yield _Piece(f"{text}\n", _is_lucky(text))
    else:
        whole = block.shape is Shape.CODE or text.rstrip(_CLOSERS).endswith(_FULL_STOPS)
        yield _Piece(f"{text}\n\n", whole or _is_lucky(text))


def _is_lucky(text: str) -> bool:
    return crc32(text.encode()) % _USUAL < len(text)


def _joined(pieces: Iterable[_Piece]) -> Iterator[str]:
    text = ""
    for piece in (*pieces, _Piece("", True)):
        text += piece.text
        if piece.ends_passage or len(text) > _LONGEST_PASSAGE:
            if text.strip():
                yield text.strip("\n").rstrip()
            text = ""
