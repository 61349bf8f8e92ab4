"""One input of a writer, read for the matchers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import msgpack

from rescind_schema import messages
from rescind_schema.stored.contents import RESULT, Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.timeline import (
    actions_answered,
    message_of,
    result_in,
)
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Exact
from rescind_streams.state.tables import Tables

#: Words that start alike are taken for forms of one word, in any language.
_STEM = 5


class Source(NamedTuple):
    """One input. A turn that answers several calls is one source for each."""

    id: int
    text: Text
    exact: Exact
    #: For a tool's result, the action that it answers and its tool. Else 0 and None.
    action: int = 0
    tool: str | None = None
    #: What it was handed, and so only passes on: its call's arguments, and what it read or cited.
    handed: tuple[Text, ...] = ()

    def gives(self, wording: str) -> bool:
        return self.text.has(wording) and not any(text.has(wording) for text in self.handed)


def stem(word: str) -> str:
    return word[:_STEM] if word.isalpha() else word


def trust_in(tables: Tables, source: Source) -> float:
    """A result has its tool's trust, as that stands now."""
    return tables.node(source.id).authority if source.tool is None else tables.trust(source.tool)


def text_of(body: Body) -> Text:
    """All that a record holds, in whichever field."""
    if body.message:
        return Text(messages.text(body.message))
    text, value, *beside = _fields_of(body)
    return Text(text, value=value, beside=beside)


def _fields_of(body: Body) -> list[Any]:
    if body.message:
        return [messages.text(body.message)]
    scope = body.scope and [*body.scope.allow.values(), *body.scope.exclude.values()]
    return [body.text, body.value, body.subject, body.attribute, scope, *_values(body.metadata)]


def _values(metadata: Any) -> Iterator[Any]:
    """Keys are the application's own words, and the same in every record, unless they are data."""
    if isinstance(metadata, dict):
        for key, item in metadata.items():
            yield from () if key.isidentifier() and not any(map(str.isdigit, key)) else (key,)
            yield from _values(item)
    else:
        yield metadata


def readable(tables: Tables, node: Node) -> str:
    """What an input says, for a model to read."""
    body = tables.body(node)
    if stored := node.deed and tables.part(node.id, RESULT):
        return messages.plain(msgpack.decode(stored))
    if body.message:
        return messages.text(body.message)
    return body.text or messages.plain(body.value)


def read(tables: Tables, node: Node) -> Iterator[Source]:
    """The sources that a record holds."""

    def result(content: Any, action: Node | None) -> Source:
        tool = action.deed.tool if action and action.deed else ""
        asked = [Text(tables.body(action).arguments)] if action else []
        drawn_on = () if node.deed else handed
        number = action.id if action else 0
        return Source(node.id, Text(content), Exact(content), number, tool, (*asked, *drawn_on))

    handed: list[Text] = []
    if node.answers or node.voice in (Voice.INPUT, Voice.RESULT):
        records = map(
            tables.node, (*node.parents, *(node.echoes if node.noted else node.exposures))
        )
        handed = [text_of(tables.body(each)) for each in records if not each.deed]
    if node.deed:
        if stored := tables.part(node.id, RESULT):
            yield result(msgpack.decode(stored), node)
    elif node.answers:
        yield result(tables.body(node).value, tables.node(node.answers))
    elif node.voice is Voice.RESULT:
        actions = actions_answered(tables, node)
        for action in actions:
            if answer := result_in(tables, node, action):
                yield result(messages.content_text(answer.content), action)
        if not actions:
            yield result(messages.text(message_of(tables, node)), None)
        elif said := messages.aside(message_of(tables, node)):
            yield Source(node.id, Text(messages.text(said)), Exact(messages.text(said)))
    else:
        body = tables.body(node)
        yield Source(node.id, text_of(body), Exact(_fields_of(body)), handed=tuple(handed))
