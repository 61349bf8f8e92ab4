"""Adapts a chat to the rules of a model's template: which roles, in which order, with which ids.

Templates differ between the releases of one family, so the rules are found by trial. Each trial is
a small chat. If the template refuses it, or silently leaves part of it out, the fix beside it is
applied to every chat from then on.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from rescind_schema.messages import Call, Message, calls, plain
from rescind_services.replay.transcript import assistant

Fix = Callable[[list[Message]], list[Message]]

# Stands for a turn that a template demands and the session does not have.
_FILLER = "..."


def fixes_for(render: Callable[[list[Message]], str], knows_tools: bool) -> list[Fix]:
    """What a template needs. `render` gives no text for a chat that the template refuses."""
    fixes: list[Fix] = [] if knows_tools else [calls_as_text]
    for trial, fix in _TRIALS:
        shown = render(fit(trial, fixes))
        if not all(word in shown for word in re.findall(r"trial_\w+", str(trial))):
            fixes.append(fix)
    return fixes


def fit(chat: list[Message], fixes: Sequence[Fix]) -> list[Message]:
    """The chat with each fix applied, in order."""
    for fix in fixes:
        chat = fix(chat)
    return chat


def calls_as_text(chat: list[Message]) -> list[Message]:
    """Write tool calls out, for a template that knows none."""

    def lines(message: Message) -> Iterator[str]:
        yield message["content"]
        for call in calls(message):
            written = plain({"name": call.tool, "arguments": call.arguments})
            yield f"<tool_call>\n{written}\n</tool_call>"

    return [_say(m["role"], "\n".join(filter(None, lines(m)))) for m in chat]


def _short_ids(chat: list[Message]) -> list[Message]:
    """Mistral's ids are nine letters or digits."""

    def short(call_id: str) -> str:
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def renamed(message: Message) -> Message:
        if made := calls(message):
            return assistant(message["content"], [c._replace(id=short(c.id)) for c in made])
        if "tool_call_id" in message:
            return message | {"tool_call_id": short(message["tool_call_id"])}
        return message

    return list(map(renamed, chat))


def _results_as_user(chat: list[Message]) -> list[Message]:
    return [
        _say("user", f"<tool_response>\n{m['content']}\n</tool_response>")
        if m["role"] == "tool"
        else m
        for m in chat
    ]


def _one_call_a_turn(chat: list[Message]) -> list[Message]:
    """Each call gets a turn of its own, directly before its result."""
    fitted: list[Message] = []
    waiting: list[Message] = []
    for message in chat:
        answered = [m for m in waiting if calls(m)[0].id == message.get("tool_call_id")][:1]
        for asking in answered if message["role"] == "tool" else waiting.copy():
            waiting.remove(asking)
            fitted.append(asking)
        if made := calls(message):
            first, *others = made
            waiting = [
                assistant(message["content"], [first]),
                *(assistant("", [c]) for c in others),
            ]
        else:
            fitted.append(message)
    return fitted + waiting


def _calls_without_words(chat: list[Message]) -> list[Message]:
    return [m | {"content": None} if calls(m) else m for m in chat]


def _first_instructions_as_user(chat: list[Message]) -> list[Message]:
    return [*_as_user(chat[:1]), *chat[1:]]


def _later_instructions_as_user(chat: list[Message]) -> list[Message]:
    return [*chat[:1], *_as_user(chat[1:])]


def _as_user(chat: list[Message]) -> list[Message]:
    return [m | {"role": "user"} if m["role"] == "system" else m for m in chat]


def _alternating(chat: list[Message]) -> list[Message]:
    """The user speaks first, and nobody speaks twice in a row."""
    fitted: list[Message] = []
    for message in chat:
        role, last = message["role"], fitted[-1] if fitted else _say("system", "")
        if role == last["role"] != "system" and role != "tool" and not calls(last):
            words = "\n\n".join(filter(None, (last["content"], message["content"])))
            fitted[-1] = message | {"content": words}
            continue
        if role == "assistant" and last["role"] == "system":
            fitted.append(_say("user", _FILLER))
        fitted.append(message)
    return fitted


def _answer_after_results(chat: list[Message]) -> list[Message]:
    fitted = chat[:1]
    for last, message in pairwise(chat):
        if (last["role"], message["role"]) == ("tool", "user"):
            fitted.append(assistant(_FILLER))
        fitted.append(message)
    return fitted


def _say(role: str, text: str) -> Message:
    return {"role": role, "content": text}


def _exchange(words: str, *tools: str) -> list[Message]:
    made = [Call(f"call_{number}", tool, {}, "chat") for number, tool in enumerate(tools)]
    answers = [_say("tool", f"trial_{call.id}") | {"tool_call_id": call.id} for call in made]
    return [_USER, assistant(words, made), *answers]


_USER, _AGAIN = _say("user", "trial_user"), _say("user", "trial_again")
_REPLY, _SYSTEM = assistant("trial_reply"), _say("system", "trial_system")
_TRIALS: list[tuple[list[Message], Fix]] = [
    (_exchange("", "trial_one"), _short_ids),
    (_exchange("", "trial_one"), _results_as_user),
    (_exchange("", "trial_one", "trial_two"), _one_call_a_turn),
    (_exchange("trial_words", "trial_one"), _calls_without_words),
    ([_SYSTEM, _USER], _first_instructions_as_user),
    ([_USER, _REPLY, _SYSTEM, _AGAIN], _later_instructions_as_user),
    ([_REPLY, _USER, _AGAIN], _alternating),
    ([*_exchange("", "trial_one"), _AGAIN], _answer_after_results),
]
