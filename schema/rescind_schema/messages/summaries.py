"""What a model is shown of a transcript in which `compact` has left summaries.

Such a summary is a model's turn like any other, so a rebuild writes it anew.
"""

from collections.abc import Container, Iterable, Sequence

from rescind_schema import messages
from rescind_schema.messages import Message, transcripts

#: The `name` of the turn that asks for a summary. It is stored, so it may never change.
MARK = "rescind-compact"
#: A field of that turn: how many of the messages just before it the summary does not cover.
_LATE = "rescind-late"
#: In the metadata of a model's turn: it was shown only so many of the last messages.
SHOWN = "shown"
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


class Window:
    """The opening instructions of a growing transcript, and all from its latest summary on.

    Args:
        transcript: The messages so far.
        narrowed: The positions of those whose model was not shown all that came before them.
        revised: Any of them may have been written after other messages than these.
    """

    def __init__(
        self, transcript: Iterable[Message], narrowed: Container[int] = (), *, revised: bool = False
    ) -> None:
        self._shown: list[Message] = []
        #: Until a summary comes: the request for it with what followed, and what it leaves out.
        self._asking: list[Message] = []
        self._late: list[Message] = []
        #: What `prompt` has made of the first `_done` of `_shown`.
        self._formed: list[Message] = []
        self._done = 0
        #: Once some thinking has been dropped, all that follows has another prefix too.
        self._unbound = self._revised = revised
        for position, message in enumerate(transcript):
            self.add(message, narrowed=position in narrowed)

    def add(self, message: Message, *, narrowed: bool = False) -> None:
        """Append a message."""
        self._unbound |= narrowed
        if self._asking and messages.role(message) in ("user", "system"):
            # A rebuild without a model keeps the request and drops its answer.
            self._start([*self._shown, *self._late])
        if _is_request(message):
            shown, count = self._shown, message.get(_LATE)
            covered = max(len(shown) - count, 0) if isinstance(count, int) else len(shown)
            self._start(shown[:covered])
            self._asking, self._late = [unmarked(message)], shown[covered:]
        elif not self._asking:
            self._shown += messages.unbound(message) if self._unbound else [message]
        elif messages.is_reply(message):
            moved = transcripts.unbound([*self._asking, message, *self._late])
            self._start([*transcripts.instructions(self._shown), *moved])
            self._unbound = self._revised
        else:
            self._asking.append(message)

    def shown(self) -> list[Message]:
        """The window. The calls of its last turn may still wait for their results."""
        return transcripts.well_formed([*self._shown, *self._asking])

    def prompt(self) -> Sequence[Message]:
        """The window when no result is still to come, at the cost of what was added since."""
        new = self._shown[self._done :]
        self._formed += transcripts.well_formed(new, leave_open=False)
        self._done += len(new)
        asking = transcripts.well_formed(self._asking, leave_open=False)
        return [*self._formed, *asking] if asking else self._formed

    def _start(self, shown: list[Message]) -> None:
        self._shown, self._asking, self._late, self._formed, self._done = shown, [], [], [], 0


def window(transcript: Iterable[Message]) -> list[Message]:
    """What a model is shown of these messages."""
    return Window(transcript).shown()


def _is_request(message: Message) -> bool:
    return message.get("name") == MARK and messages.role(message) == "user"
