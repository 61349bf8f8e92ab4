"""The events that the rules have decided on so far, with their effects already visible."""

from typing import Any

from msgspec import Struct

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.contents import BODY, SECRET_ID, Body
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import LIVE, Cause, Reason, State
from rescind_streams.rules.lifecycle import check_move
from rescind_streams.state.evolve import evolve
from rescind_streams.state.store import Changes, Store
from rescind_streams.state.tables import SETBACK, Tables

#: What sealing adds to a part: a nonce, a tag, the row's id and the part's name.
_SEAL_BYTES = 48


class Mark(Struct, frozen=True, gc=False):
    events: int
    parts: int
    last_id: int


class Stowed(Struct, frozen=True):
    """Large content that is in the log, and that no record has yet.

    Attributes:
        key: What it is encrypted under.
        pieces: The notes that hold it, in order.
    """

    key: bytes
    pieces: list[int]


class Draft(Tables):
    """Tables to write on. The store underneath is never touched."""

    def __init__(self, store: Store, now: int) -> None:
        super().__init__(store, now)
        self.events: list[Event] = []
        #: Each part that was attached, with its row and its name.
        self.parts: list[tuple[int, str, bytes]] = []
        #: The engine's count of the bytes that it has accepted so far.
        self.size = 0
        #: Large content that the writer has stowed, by its SHA-256, and what it has yet to stow.
        self.stowed: dict[bytes, list[Stowed]] = {}
        self.to_stow: list[bytes] = []
        #: False where there is nowhere to put a new key, as in an archive.
        self.takes_content = True
        #: So many ids are left out before the next one, for other writers during a dry run.
        self.skipped_ids = 0

    def new_id(self) -> int:
        self.last_id += 1 + self.skipped_ids
        self.skipped_ids = 0
        return self.last_id

    def emit(self, event: Event) -> None:
        self.events.append(event)
        evolve(self, event)

    def attach(self, row: int, name: str, data: bytes) -> None:
        """Give a row content. This comes before the event that records the row."""
        if len(data) > limits.RECORD_BYTES:
            raise Invalid(
                f"a record may hold {limits.RECORD_BYTES:,} bytes and this one has "
                f"{len(data):,}; split it, or store a reference"
            )
        self.parts.append((row, name, data))
        self.changes.parts.setdefault(row, {})[name] = data

    def attach_body(self, row: int, body: Body) -> None:
        self.attach(row, BODY, codec.encode(body))

    def mark(self) -> Mark:
        return Mark(len(self.events), len(self.parts), self.last_id)

    def roll_back(self, mark: Mark) -> None:
        if mark == self.mark():
            return
        kept_events, kept_parts = self.events[: mark.events], self.parts[: mark.parts]
        self.events, self.parts, self.changes, self.last_id = [], [], Changes(), mark.last_id
        for part in kept_parts:
            self.attach(*part)
        for event in kept_events:
            self.emit(event)

    def size_since(self, mark: Mark) -> int:
        sealed = self.content_since(mark) + _SEAL_BYTES * (len(self.parts) - mark.parts)
        return sealed + len(codec.encode(self.events[mark.events :]))

    def content_since(self, mark: Mark) -> int:
        return sum([len(data) for _, _, data in self.parts[mark.parts :]])

    def create(self, prefix: str, secret: bytes) -> None:
        """Begin a space. The caller brings the randomness."""
        self.last_id = SECRET_ID
        self.attach(SECRET_ID, BODY, secret)
        self.emit(events.Created(rows.Identity(prefix, codec.FORMAT)))

    def set_back(self) -> None:
        """Record that this entry is earlier than the last, whose clock ran fast."""
        self.emit(events.Answered(rows.Answer(culprit=self.last_id, digest=SETBACK)))

    def move(
        self,
        node: Node,
        state: State,
        reason: Reason | None = None,
        cause: int = 0,
        *,
        order: int | None = None,
        orphaned: int | None = None,
        returning: bool = False,
    ) -> None:
        check_move(node.state, state, returning=returning)
        held = node.held if node.live == (state in LIVE) else (*node.held, self.now)
        order = node.order if order is None else order
        orphaned = node.orphaned if orphaned is None else orphaned
        self.emit(events.Moved(node.id, state, reason, cause, order, held, orphaned))

    def note(
        self,
        about: tuple[int, ...],
        text: str | None,
        by: str | None = None,
        *,
        name: str | None = None,
    ) -> int:
        if not (text or by):
            return 0
        note = rows.Note(self.new_id(), about)
        self.attach_body(note.id, Body(text or "", by=by, name=name))
        self.emit(events.Noted(note))
        return note.id

    def begin_cascade(self, cause: Cause, roots: tuple[int, ...], **details: Any) -> int:
        """Queue a cascade. `decide` takes its first step before it returns."""
        row = rows.Cascade(self.new_id(), cause, self.now, roots, counted=True, **details)
        self.emit(events.CascadeBegan(row))
        self.emit(events.CascadeAdvanced(rows.Progress(row.id)))
        return row.id
