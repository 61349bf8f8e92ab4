"""Lists of messages as a model's API accepts them.

Every API refuses a result without its call, and a call that the conversation went on from without
a result. The Responses API also refuses reasoning apart from the item that it led to, and
Claude refuses thinking after any other messages than those that it was shown.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile

from rescind_schema import messages
from rescind_schema.messages import Call, Message

NO_RESULT = "No result was recorded for this call, so it is not known whether it ran."
#: How many of a transcript's last messages are read to tell its dialect.
_TELLING = 100


@dataclass(eq=False)
class _Exchange:
    """An input, or one turn of the model with the answers to its calls. It is never cut."""

    said: list[Message]
    unanswered: list[Call] = field(default_factory=list)
    answers: list[Message] = field(default_factory=list)
    #: One of its answers came only after the conversation had gone on.
    late: bool = False


def well_formed(transcript: Sequence[Message], *, leave_open: bool = True) -> list[Message]:
    """The transcript with each result directly after its call, and nothing that lacks its partner.

    Calls in the last turn may still be answered, so by default they are left open.
    """
    return list(chain.from_iterable(_all_written(transcript, leave_open=leave_open)))


def unbound(transcript: Iterable[Message]) -> list[Message]:
    """The messages without the thinking that is bound to what came before them."""
    return [rest for message in transcript for rest in messages.unbound(message)]


def instructions(transcript: Sequence[Message]) -> list[Message]:
    """The system prompts that the transcript opens with."""
    pieces = chain.from_iterable(map(messages.split, transcript))
    return list(takewhile(messages.is_instruction, pieces))


def last(transcript: Sequence[Message], limit: int) -> list[Message]:
    """The opening instructions, and as many whole exchanges from the end as fit in `limit`.

    The last exchange is given even if it does not fit. So is the user's latest turn before the cut,
    if the API wants a conversation to open with one. Only the end of the transcript is read, so it
    must be well formed already.
    """
    first = sum(1 for _ in takewhile(messages.is_instruction, transcript))
    earlier = range(len(transcript) - limit - 1, first, -1)
    start = next((at for at in earlier if messages.role(transcript[at]) == "user"), first)
    written = _all_written(transcript[start:])
    kept: list[Message] = []
    while written and limit and (len(kept) + len(written[-1]) <= limit or not _can_open(kept)):
        kept[:0] = written.pop()
    if kept and messages.role(kept[0]) != "user" and _opens_with_user(transcript):
        kept[:0] = next((m for m in reversed(written) if messages.role(m[0]) == "user"), [])
    if first + len(kept) == len(transcript):
        return list(transcript)
    return [*instructions(transcript), *unbound(kept)]


def open_calls_from(transcript: Sequence[Message]) -> int:
    """The position of the last turn if it has calls without a result, or else the length."""
    exchanges = _exchanges(transcript)
    if not exchanges or not exchanges[-1].unanswered:
        return len(transcript)
    first = exchanges[-1].said[0]
    return max(position for position, message in enumerate(transcript) if message is first)


def _opens_with_user(transcript: Sequence[Message]) -> bool:
    """Without its thinking, only a list of blocks shows that a reply is Claude's."""
    recent = transcript[-_TELLING:]
    if (dialect := messages.dialect_of(recent)) != "chat":
        return messages.DIALECTS[dialect].opens_with_user
    return any(m.get("role") == "assistant" and isinstance(m.get("content"), list) for m in recent)


def _can_open(kept: list[Message]) -> bool:
    """A program of OpenAI's goes on over several exchanges, and its output must follow it."""
    begun = {message.get("call_id") for message in kept if message.get("type") == "program"}
    ended = {message.get("call_id") for message in kept if message.get("type") == "program_output"}
    return bool(kept) and ended <= begun


def _all_written(transcript: Sequence[Message], *, leave_open: bool = True) -> list[list[Message]]:
    exchanges, moved = _exchanges(transcript), False
    written: list[list[Message]] = []
    for each in exchanges:
        whole = _written(each, is_last=leave_open and each is exchanges[-1])
        written += filter(None, [unbound(whole) if moved else whole])
        moved |= each.late
    return written


def _exchanges(transcript: Sequence[Message]) -> list[_Exchange]:
    exchanges: list[_Exchange] = []
    waiting: dict[str, list[_Exchange]] = defaultdict(list)
    previous: Message = {}
    for message in chain.from_iterable(_pieces(m, waiting) for m in transcript):
        if results := messages.results(message):
            for result in results:
                if waiting[result.id]:
                    asked = waiting[result.id].pop()
                    asked.late |= asked is not exchanges[-1]
                    asked.unanswered.remove(next(c for c in asked.unanswered if c.id == result.id))
                    if not any(answer is message for answer in asked.answers):
                        asked.answers.append(message)
        else:
            if not messages.continues(previous, message):
                exchanges.append(_Exchange([]))
            exchanges[-1].said.append(message)
            for call in messages.calls(message):
                exchanges[-1].unanswered.append(call)
                waiting[call.id].append(exchanges[-1])
        previous = message
    for exchange in exchanges:
        while exchange.said and messages.is_preamble(exchange.said[-1]):
            exchange.said.pop()
    return [exchange for exchange in exchanges if exchange.said]


def _pieces(message: Message, waiting: dict[str, list[_Exchange]]) -> Iterator[Message]:
    """A message stays whole unless its results belong in different places, or in none."""
    askers = {waiting[r.id][-1] if waiting[r.id] else None for r in messages.results(message)}
    yield from messages.split(message) if len(askers) > 1 or None in askers else [message]


def _written(exchange: _Exchange, *, is_last: bool) -> list[Message]:
    # What a user said beside some results has to follow all of them.
    answers = sorted(exchange.answers, key=lambda answer: messages.aside(answer) is not None)
    if not is_last:
        answers[:0] = [messages.answer(call, NO_RESULT) for call in exchange.unanswered]
    return [*map(messages.sendable, exchange.said), *messages.join(answers)]
