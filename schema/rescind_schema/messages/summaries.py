"""Context summaries. A summary is a model's turn like any other, so a rebuild writes it anew."""

from collections.abc import Sequence

from rescind_schema import messages
from rescind_schema.messages import Message, transcripts

#: The `name` of the turn that asks for a summary. It is stored, so it may never change.
MARK = "rescind-compact"
#: A field of that turn: how many of the messages just before it the summary does not cover.
_LATE = "rescind-late"
INSTRUCTION = "Summarise the conversation so far. Keep every fact that may be needed later."


def request(instruction: str, dialect: str = "chat", late: int = 0) -> Message:
    """The turn that asks for a summary of all but the last `late` messages."""
    (message,) = messages.say(dialect, "user", instruction)
    return message | {"name": MARK} | ({_LATE: late} if late else {})


def unmarked(message: Message) -> Message:
    """The message without the fields that mark a request, which most APIs refuse."""
    if not _is_request(message):
        return message
    return {field: value for field, value in message.items() if field not in ("name", _LATE)}


def window(transcript: Sequence[Message]) -> list[Message]:
    """What a model is shown: the opening instructions, then all from the latest summary on."""
    shown: list[Message] = []
    #: Until a summary comes: the request for it with what followed, and what it is to leave out.
    asking: list[Message] = []
    late: list[Message] = []
    for message in transcript:
        if asking and messages.role(message) in ("user", "system"):
            # A rebuild without a model keeps the request and drops its answer.
            shown, asking, late = [*shown, *late], [], []
        if _is_request(message):
            count = message.get(_LATE)
            covered = max(len(shown) - count, 0) if isinstance(count, int) else len(shown)
            shown, asking, late = shown[:covered], [unmarked(message)], shown[covered:]
        elif not asking:
            shown.append(message)
        elif messages.is_reply(message):
            shown = [*transcripts.instructions(shown), *asking, message, *late]
            asking, late = [], []
        else:
            asking.append(message)
    return transcripts.well_formed([*shown, *asking])


def _is_request(message: Message) -> bool:
    return message.get("name") == MARK and messages.role(message) == "user"
