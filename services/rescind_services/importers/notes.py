"""An agent's notes in Markdown, such as `CLAUDE.md`, `MEMORY.md` or `AGENTS.md`.

Each item of a list is a memory, and so is each other block. It begins with the headings above it
and the line that leads into it, without which "never" or "port 8080" would say nothing.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rescind_schema.errors import Invalid
from rescind_services.importers import Options, Target, memories
from rescind_services.importers.jsonfiles import read_text

_LISTS = ("bullet_list_open", "ordered_list_open")
_ITEM, _HEADING = "list_item_open", "heading_open"
#: What a paragraph that ends in a colon leads into.
_LED = (_ITEM, "fence", "code_block")


class _Block(NamedTuple):
    line: int
    kind: str
    #: Of a heading. Any other block is deeper than all headings.
    depth: int
    text: str


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown")


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    found = []
    for path in paths:
        if not (notes := list(_notes(read_text(path).lstrip("\ufeff")))):
            raise Invalid(f"{path}: it holds no notes")
        shared = {"owner": options.owner, "metadata": {"file": path.name}}
        found += [memories.Incoming(f"{path}:{at}", {"text": t, **shared}) for at, t in notes]
    return memories.write(found, options, target)


def _notes(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line."""
    headings: list[_Block] = []
    lead = ""
    for block, after in pairwise([*_blocks(text), _Block(0, _HEADING, 0, "")]):
        headings = [heading for heading in headings if heading.depth < block.depth]
        if block.kind == _HEADING and after.depth > block.depth:
            headings.append(block)
        elif block.kind == "paragraph_open" and block.text[-1] in ":\uff1a" and after.kind in _LED:
            lead = block.text
        else:
            above = " > ".join(heading.text for heading in headings)
            yield block.line, " ".join(filter(None, (above and f"{above}:", lead, block.text)))
            lead = lead if block.kind == after.kind == _ITEM else ""


def _blocks(text: str) -> Iterator[_Block]:
    """The outermost blocks that say something, with each list taken apart into its items."""
    from markdown_it import MarkdownIt

    lines = [line.rstrip() for line in text.split("\n")]
    if lines[0] == "---" and "---" in lines[1:]:
        # Front matter would be read as a heading.
        end = lines.index("---", 1)
        if matter := "\n".join(lines[1:end]).strip():
            yield _Block(2, "front matter", 7, matter)
        lines[: end + 1] = [""] * (end + 1)
    tokens = MarkdownIt().disable("inline").parse("\n".join(lines))
    for place, token in enumerate(tokens):
        if token.map and token.level == (token.type == _ITEM) and token.type not in (*_LISTS, "hr"):
            said, depth = "\n".join(lines[slice(*token.map)]).strip(), 7
            if token.type == _HEADING:
                said, depth = tokens[place + 1].content, int(token.tag[1])
            elif token.type == _ITEM:
                said = said[len(token.info + token.markup) :].strip()
            if said:
                yield _Block(token.map[0] + 1, token.type, depth, said)
