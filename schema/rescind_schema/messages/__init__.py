"""Reading and writing chat messages, in any dialect.

A message is stored as given. These functions find the dialect that it is in, and ask that. One that
no dialect knows is read as OpenAI's chat, as far as that goes, and `is_known` tells it apart.

The ledger stores each turn's voice, and refers to a call by its position in `calls`. So a dialect
may learn to read more, but must never move a call that was read before.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.messages.dialects import langchain
from rescind_schema.messages.dialects.anthropic import Anthropic
from rescind_schema.messages.dialects.chat import Chat, Functions
from rescind_schema.messages.dialects.dialect import BLOCKS, Dialect, objects, strings, tag
from rescind_schema.messages.dialects.dialect import Call as Call
from rescind_schema.messages.dialects.dialect import Message as Message
from rescind_schema.messages.dialects.dialect import Result as Result
from rescind_schema.messages.dialects.dialect import plain as plain
from rescind_schema.messages.dialects.gemini import Gemini
from rescind_schema.messages.dialects.opentelemetry import OpenTelemetry
from rescind_schema.messages.dialects.pydantic_ai import PydanticAI
from rescind_schema.messages.dialects.responses import Responses
from rescind_schema.stored.vocabulary import Voice
from rescind_schema.values import canonical, check_json

_CHAT, _ANTHROPIC = Chat(), Anthropic()
#: In the order in which they are tried. The content of LangChain's messages is in any provider's
#: form, and each dialect with `parts` is less particular about them than the one before.
DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        langchain.LangChain(),
        langchain.Flat(),
        langchain.Serialised(),
        _CHAT,
        Functions(),
        PydanticAI(),
        OpenTelemetry(),
        Gemini(),
        Responses(),
        _ANTHROPIC,
    )
}
#: Proxies mix these in one message. Its calls are then counted in this order.
_MIXED = [DIALECTS[name] for name in ("responses", "chat", "anthropic", "function")]
#: The kinds of call whose results have no fixed form.
_ANY_RESULT = ("", "function_call", "custom_tool_call")


def as_dict(message: Any) -> Message:
    """A message or a tool call as JSON. It may be, or hold, objects of any dialect's library."""
    if not isinstance(dumped := as_json(message), dict):
        raise Invalid(f"a message or a tool call is a dict, not a {type(message).__name__}")
    return dumped


def as_json(value: Any) -> Any:
    """A copy in which the objects of the dialects' libraries are JSON.

    Half of a surrogate pair, as when a text was cut inside an emoji, becomes U+FFFD.
    """
    return _dump(value, 0)


def check(message: object) -> None:
    """Raise unless a session can store this as a turn."""
    if not isinstance(message, dict):
        raise Invalid(f"a message must be an object, not {type(message).__name__}")
    if not isinstance(message.get("role") or message.get("type"), str) and not role(message):
        raise Invalid("a message needs a 'role' (or, for a Responses item, a 'type')")
    check_json(message, "the message")


def role(message: Message) -> str | None:
    """One of "system", "user", "assistant" and "tool"; None if no dialect knows the message."""
    if _is_bare(message):
        return _CHAT.role(message)
    return "tool" if results(message) else _dialect(message).role(message)


def id_of(message: Message) -> str:
    """The id that the application or the provider gave the message, and otherwise empty."""
    return "" if _is_bare(message) else _dialect(message).id_of(message)


def is_known(message: Message) -> bool:
    """Whether a dialect reads the message's role, and each of its calls."""
    return role(message) is not None and all(_calls(message))


def voice(message: Message) -> Voice:
    """Whether the message is an input from outside, a tool's result, or the model's."""
    speaker = role(message)
    if speaker == "tool":
        return Voice.RESULT
    # What is not known to come from outside is taken for the model's, and so gets exposures.
    outside = speaker in ("user", "system") or message.get("role") in ("user", "system")
    return Voice.INPUT if outside else Voice.MODEL


def is_instruction(message: Message) -> bool:
    """Whether the message is a system prompt."""
    return role(message) == "system"


def is_reply(message: Message) -> bool:
    """Whether this message ends the model's turn: it has words and no calls."""
    return role(message) == "assistant" and not _is_step(message) and not calls(message)


def continues(previous: Message, message: Message) -> bool:
    """Whether two messages in a row are items of one turn of the model."""
    in_steps = _is_step(previous) or _is_step(message)
    # An item of a type that is not known here may be what some reasoning led to.
    return in_steps and role(previous) == "assistant" and role(message) in ("assistant", None)


def is_preamble(message: Message) -> bool:
    """Whether the message is valid only directly before another of the model's, as reasoning is."""
    return _dialect(message).is_preamble(message)


def as_call(item: Any) -> Call | None:
    """One tool call, in any dialect."""
    if not isinstance(item, dict):
        return None
    order = (*_MIXED, *DIALECTS.values())
    return next(filter(None, (dialect.as_call(item) for dialect in order)), None)


def calls(message: Message) -> list[Call]:
    """The calls that the application is to run and answer."""
    return [] if _is_bare(message) else [call for call in _calls(message) if call]


def results(message: Message) -> list[Result]:
    """The answers to calls that the message holds."""
    if _is_bare(message):
        return []
    dialect = _dialect(message)
    return dialect.results(message) or (_ANTHROPIC.results(message) if dialect in _MIXED else [])


def hosted(message: Message) -> list[tuple[Call, Result | None]]:
    """The calls to MCP servers that the provider made within a model's turn, with their results."""
    return _dialect(message).hosted(message)


def said(message: Message) -> str:
    """The words of a message, without its thinking, calls and results."""
    return "\n".join(filter(None, _dialect(message).said(message)))


def unsaid(message: Message) -> str:
    """Its text besides words, calls and results: thinking, and what the provider looked up."""
    return "\n".join(filter(None, _dialect(message).unsaid(message)))


def text(message: Message) -> str:
    """Everything in a message that a person would read or search for."""
    if _is_bare(message):
        return str(message["content"])
    dialect = _dialect(message)
    made = dialect.hosted(message)
    asked = (*_calls(message), *(call for call, _ in made))
    parts = [
        *strings(*(result.content for result in results(message))),
        *dialect.unsaid(message),
        *dialect.said(message),
        *(f"{call.tool}({plain(call.arguments)})" for call in asked if call),
    ]
    if dialect is not _ANTHROPIC:  # Its hosted results are blocks, which `unsaid` has read.
        parts += strings(*(result.content for _, result in made if result))
    if dialect.role(message) is None:
        parts += strings(message.get("output"), message.get("summary"))
    return "\n".join(filter(None, parts))


def length(message: Message) -> int:
    """What a turn keeps as its `chars`, and a copy of it is compared by."""
    return len(text(message))


def content_text(content: Any) -> str:
    """The text of a result's content, or of a message's `content`."""
    return "\n".join(strings(content))


def dialect_of(transcript: Sequence[Message]) -> str:
    """The dialect of the latest message that shows one. With none, that is "chat"."""
    return next((d.name for m in reversed(transcript) if (d := _recognised(m))), _CHAT.name)


def say(dialect: str, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
    """A "system", "user" or "assistant" turn. It is one message, unless it has calls."""
    return DIALECTS[dialect].say(role, text, calls)


def in_dialect(dialect: str, message: Message) -> list[Message]:
    """A model's message as it is if the dialect takes it, or else its words and calls anew."""
    own = _recognised(message)
    if not is_known(message) or DIALECTS[dialect].accepts(message) or (own and dialect == "chat"):
        return [message]
    return say(dialect, "assistant", said(message), calls(message))


def model_turn(reply: Any, dialect: str) -> list[Message]:
    """What a model returned, which is one message or a list of items, checked and in a dialect."""
    given = [as_dict(item) for item in (reply if isinstance(reply, list) else [reply])]
    for message in given:
        check(message)
        if voice(message) is not Voice.MODEL:
            raise Invalid(f"the model's turn cannot have the role {role(message)!r}")
    return [written for message in given for written in in_dialect(dialect, message)]


def asking(call: Call, item: dict[str, Any]) -> Message:
    """The model's message that makes this one call."""
    return DIALECTS[call.dialect].asking(item)


def answer(call: Call, content: Any, *, error: bool = False) -> Message:
    """The message that gives `content` back to the model, in the dialect of its call."""
    return DIALECTS[call.dialect].answer(call, content, error)


def is_blocks(content: Any) -> bool:
    """Whether a tool's result is a list of content blocks, such as images, and not data."""
    blocks = [block for block in objects(content) if block.keys() & BLOCKS.get(tag(block), ())]
    return bool(blocks) and len(blocks) == len(content)


def fitted(call: Call, content: str | list[dict[str, Any]]) -> Any:
    """Content blocks as they are if the call's API takes them in a result, or else as text."""
    taken = DIALECTS[call.dialect].result_blocks if call.kind in _ANY_RESULT else ()
    return content if all(tag(block) in taken for block in objects(content)) else plain(content)


def split(message: Message) -> list[Message]:
    """The message as several: one for each result and instruction, and one for the rest."""
    return _dialect(message).split(message)


def join(answers: list[Message]) -> list[Message]:
    """The answers to one turn's calls, in one message if their API wants that."""
    dialects = {_dialect(answer) for answer in answers}
    return dialects.pop().join(answers) if len(dialects) == 1 else answers


def gist(message: Message, *, named: bool = True) -> str:
    """The same for two messages that say the same, though their times or runs may differ.

    Without `named`, so may their ids.
    """
    dialect = _dialect(message)
    return canonical(dialect.essence(message if named else dialect.unnamed(message)))


def sendable(message: Message) -> Message:
    """The message without what its API puts in a reply and refuses in a request."""
    return _dialect(message).sendable(message)


def unbound(message: Message) -> list[Message]:
    """The message without Claude's thinking, which is refused once anything before it changes."""
    rest = message if _is_bare(message) else _dialect(message).unbound(message)
    return [rest] if rest is not None else []


def aside(message: Message) -> Message | None:
    """What a user said beside the tool results of a message, as a message."""
    return next((piece for piece in split(message) if role(piece) == "user"), None)


def _is_bare(message: Message) -> bool:
    """Most messages are a speaker and a text, and are read without a search for their dialect."""
    spoken = len(message) == 2 and message.get("role") in ("user", "assistant", "system")
    return spoken and isinstance(message.get("content"), str)


def _recognised(message: Message) -> Dialect | None:
    for dialect in () if _is_bare(message) else DIALECTS.values():
        if dialect.recognises(message):
            return dialect
    return None


def _dialect(message: Message) -> Dialect:
    return _recognised(message) or _CHAT


def _is_step(message: Message) -> bool:
    return _dialect(message).is_step(message)


def _calls(message: Message) -> list[Call | None]:
    dialect = _dialect(message)
    if dialect not in _MIXED:
        return dialect.calls(message)
    return [call for reader in _MIXED for call in reader.calls(message)]


def _dump(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return _whole_characters(value)
    if depth > limits.JSON_DEPTH or value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {_dump(key, depth + 1): _dump(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_dump(item, depth + 1) for item in value]
    dumped = next(filter(None, (dialect.dump(value) for dialect in DIALECTS.values())), None)
    if dumped is None and hasattr(value, "model_dump"):
        # As OpenAI's and Anthropic's clients do before they send one of their own objects.
        private = getattr(value, "__api_exclude__", None)
        options = {"exclude": private} if private else {}
        dumped = value.model_dump(mode="json", exclude_unset=True, **options)
    return value if dumped is None else _dump(dumped, depth)


def _whole_characters(text: str) -> str:
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
