"""Telling whether an agent's messages may be used, and merging those that are out of date.

They are looked at before each of its hooks, which records nothing while they are current. The
session follows them once the hooks are through, so it has the user's words as the model gets them.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage, SystemMessage

from rescind._adapters import runners
from rescind.langchain import _turns
from rescind.langchain._caller import answered
from rescind.langchain._history import History, Vouched
from rescind.langchain._turns import Turns, turns_of
from rescind.langgraph._contents import MESSAGES, fingerprint
from rescind.langgraph._graph import setting
from rescind.langgraph._marks import as_turn, id_of, latest_mark, mark_of, standing
from rescind_schema.errors import SessionTainted


class Intake:
    """The messages in an agent's state. Its methods block."""

    def __init__(self, history: History, state: Mapping[str, Any]) -> None:
        self._history, self._shared, self._caller = history, history.shared, history.caller
        self._view: list[BaseMessage] = standing(state.get(MESSAGES, ()))
        # Threads that an earlier release stored have their session's version under `rescind`.
        self._mark: dict[str, Any] = latest_mark(self._view) or state.get("rescind") or {}

    def vouch(self) -> bool:
        """Before a hook. False if they may have something that was taken back."""
        history, shared, run = self._history, self._shared, self._history.thread.run
        with history.thread.lock:
            if run and not history.is_node:
                run.attended = True
            if history.loop not in shared.unhooked:
                shared.unhooked[history.loop] = _turns.unhooked(self._view)
            if shared.turns is not None:
                return not (self._are_replaced() or self._is_overtaken())
            unread = self.unread()
            if len(unread) == len(self._view) and not (run and run.behind):
                return True  # A hook may be about to load the history.
            if self._look(unread) is None:
                return False
            if self._is_overtaken():
                self._merge()
                return False
            return True

    def follow(self) -> bool:
        """After the hooks: make the session follow them. False if they may not be used."""
        history, shared = self._history, self._shared
        with history.thread.lock:
            shared.looked = -runners.FRESH_SECONDS
            whole, due = self._view, shared.caught_up.get(history.loop, [])
            before = shared.unhooked.pop(history.loop, None)
            notes, left = _turns.notes(whole, before), _turns.rewritten(whole, before)
            shared.notes |= notes
            # What hooks wrote may draw on the user's new message, which has to be a turn first.
            late = self._never_said(notes | left.keys())
            early = (left.get(id_of(each)) if id_of(each) in late else each for each in whole)
            self._view = list(filter(None, early))
            if not self._follow(notes):
                return False
            return not late or history.revise([*whole, *due], notes=notes | late)

    def unread(self) -> list[BaseMessage]:
        """The last messages, as far as they came with this run and are no turns yet."""
        if self._shared.turns is not None:
            return [message for message in self._view if id_of(message) in self._shared.unread]
        count = min(_inputs_at_end(self._view), _inputs_at_end(self._caller.given))
        return self._view[len(self._view) - count :]

    def _follow(self, notes: set[str]) -> bool:
        history, shared = self._history, self._shared
        if shared.turns is None:
            return self._begin(notes)
        if history.loop not in shared.caught_up:
            return not self._are_replaced() and history.revise(self._view, notes=notes)
        due = shared.caught_up.pop(history.loop)
        if history.revise([*self._view, *due], is_hooked=True, notes=notes):
            shared.unread = set()
            return True
        shared.restored = None
        return False

    def _never_said(self, notes: set[str]) -> set[str]:
        if not notes:
            return notes
        vouched = self._shared.vouched.get(self._history.loop)
        others = [message for message in self._view if id_of(message) not in notes]
        said = set(map(fingerprint, (*others, *(vouched.transcript if vouched else ()))))
        return {id_of(message) for message in self._view if fingerprint(message) not in said}

    def _are_replaced(self) -> bool:
        """Whether another agent of the run has rebuilt the session since this one got them."""
        history, shared = self._history, self._shared
        is_old = latest_mark(self._view).get("version") != history.hold().version
        is_old &= history.loop not in shared.caught_up
        return is_old and not shared.replaced.isdisjoint(map(id_of, self._view))

    def _is_overtaken(self) -> bool:
        """Whether a revocation has reached the session during the run."""
        hold, shared = self._history.hold(), self._shared
        if hold.is_fresh or time.monotonic() - shared.looked < runners.FRESH_SECONDS:
            return False
        info = hold.chat.info()
        if info.tainted or runners.version(info) != hold.version:
            return True
        shared.looked = time.monotonic()
        return False

    def _begin(self, notes: set[str]) -> bool:
        """The session takes the first messages of the run."""
        history, view, run = self._history, self._view, self._history.thread.run
        if (transcript := self._look()) is None:
            return False
        session = history.hold().chat.id
        if run and run.vouches and self._mark.get("session", session) != session:
            # The thread is a copy of another, and is to go with whatever that had seen.
            earlier = range(len(self._caller.earlier(view)))
            return history.revise(view, parents=dict.fromkeys(earlier, run.vouches))
        with suppress(SessionTainted):
            if history.is_node and view and not isinstance(view[-1], HumanMessage):
                history.load()  # The run was resumed, and other agents may have been at work.
            if history.revise(view, self._known(transcript), notes=notes):
                return True
            self._merge()  # It has gone back to a branch that was taken back.
        return False

    def _look(self, unread: Sequence[BaseMessage] | None = None) -> list[AnyMessage] | None:
        """As `_first_look`, which is not repeated for messages that have passed it.

        Before a hook, `unread` are those that are not to be recorded yet.
        """
        loop, names = self._history.loop, set(map(id_of, self._view))
        before = self._shared.vouched.get(loop)
        # A hook may trim or summarise them, and lose their marks. One that only adds may load any.
        if before and not before.names < names:
            transcript = before.transcript
        elif (found := self._first_look(unread or ())) is None:
            return None
        elif unread is not None and self._has_tainted_branch(found):
            self._merge()
            return None
        else:
            transcript = found
        self._shared.vouched[loop] = Vouched(names, transcript)
        return transcript

    def _known(self, transcript: Sequence[BaseMessage]) -> Turns:
        """An application that keeps the history itself may give new ids each time."""
        return _turns.alike(self._caller.earlier(self._view), transcript) if transcript else {}

    def _first_look(self, unread: Sequence[BaseMessage]) -> list[AnyMessage] | None:
        """The transcript, as far as it is needed to know them. None if they are out of date."""
        history, view, shared, mark = self._history, self._view, self._shared, self._mark
        chat, run = history.hold().chat, history.thread.run
        info, earlier, sent = chat._opened, self._caller.earlier(view), self._caller.sent(view)
        shared.since = self._caller.version(sent, chat.id) if sent else None
        if run and run.behind:
            if run.edits or sent:
                self._merge(partial=True)
            return None
        is_current = (shared.since or mark.get("version")) == runners.version(info) or not earlier
        # A sealed state that opens has nothing that was taken back, but may have what has aged.
        is_clean = is_current or bool(run and run.vouches and not (sent or runners.has_aged(info)))
        if info.tainted:
            if is_clean and history.loop.checkpointer and not sent:
                self._follow_edits(view[: len(view) - len(unread)])
            else:
                self._merge()
            return None
        is_copy = run and run.vouches and mark.get("session", info.id) != info.id
        if is_copy or not (earlier and (sent or not (is_clean and mark))):
            return []
        with suppress(SessionTainted):
            transcript, may_be_old = history.read(), not is_clean and (mark or info.rebuilt)
            if not may_be_old or len(self._known(transcript)) == len(earlier):
                return transcript
            self._merge()
        return None

    def _has_tainted_branch(self, transcript: Sequence[BaseMessage]) -> bool:
        """A revocation that reaches only turns which have left gives a session no new version."""
        chat, view, run = self._history.hold().chat, self._view, self._history.thread.run
        if not chat._opened.revised:
            return False
        known = self._known(transcript)
        if self._shared.since:
            may_have = len(known) < len(self._caller.earlier(view))
        else:
            is_rewound = setting(self._caller.root.config, "checkpoint_id") is not None
            may_have = is_rewound and not (run and run.vouches)
        return may_have and runners.is_refused(chat, [t for _, t in turns_of(view, known).values()])

    def _follow_edits(self, view: Sequence[BaseMessage]) -> None:
        """A rebuild is to start from what the application has made of its history by now."""
        with suppress(SessionTainted):
            turns = turns_of(view, {})
            said = [turn for _, turn in turns.values()]
            summaries, notes = _turns.summaries(turns, view), _turns.noted(turns, view)
            self._history.hold().chat.revise(said, summaries=summaries, notes=notes)

    def _merge(self, *, partial: bool = False) -> None:
        """Carry over what the application has changed in messages from before a rebuild."""
        history, shared, caller = self._history, self._shared, self._caller
        partial = partial or (history.is_node and not caller.has_whole_graph(self._view))
        chat, view = history.hold().chat, caller.in_order(self._view)
        start = len(caller.earlier(view) if shared.since or not partial else answered(view))
        end = len(view)
        while end > start and isinstance(view[end - 1], HumanMessage | SystemMessage):
            end -= 1
        with suppress(SessionTainted):
            held = shared.since or caller.version(view, chat.id)
            runners.merge(chat, list(map(as_turn, view[:end])), held, partial=partial)
            shared.merged = set(map(id_of, view[:end]))


def is_new_input(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage | SystemMessage) and not mark_of(message)


def _inputs_at_end(view: Sequence[BaseMessage]) -> int:
    return len(list(takewhile(is_new_input, reversed(view))))
