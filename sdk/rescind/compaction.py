"""Context summaries. A summary is a model's turn like any other, so a rebuild writes it anew."""

from collections.abc import Sequence
from itertools import takewhile

from rescind_schema.messages import Message, is_instruction, is_reply, voice
from rescind_schema.words import Voice

#: The `name` of the turn that asks for a summary. It is stored, so it may never change.
MARK = "rescind-compact"
INSTRUCTION = "Summarise the conversation so far. Keep every fact that may be needed later."


def request(instruction: str) -> Message:
    return {"role": "user", "name": MARK, "content": instruction}


def window(messages: Sequence[Message]) -> list[Message]:
    """What a model is shown: the opening instructions, then all from the latest summary on."""
    shown: list[Message] = []
    asked_at: int | None = None
    for message in messages:
        if voice(message) is Voice.INPUT and asked_at is not None:
            # A rebuild without a model keeps the request and drops its answer.
            del shown[asked_at:]
            asked_at = None
        if message.get("name") == MARK and message.get("role") == "user":
            asked_at = len(shown)
            message = {"role": "user", "content": message.get("content")}
        shown.append(message)
        if asked_at is not None and is_reply(message):
            shown = [*takewhile(is_instruction, shown), *shown[asked_at:]]
            asked_at = None
    return shown
