"""Healings and approvals: short stories of several calls, which go back and forth between gateways.

These clients are patient. The SDK resends each call until its outcome is known, so every story has
one right course, whatever fails in the middle of it.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

import rescind
from benchmarks.chaos.history import Episode, History

SPACE = "episodes"
#: Longer than any fault lasts.
_PATIENCE_SECONDS = 240.0
_REST_SECONDS = 0.5


def _healing(here: rescind.Space, there: rescind.Space, episode: Episode, *, undo: bool) -> None:
    key, writer = episode.key, here.agent("writer")
    wrong = writer.remember(f"The door code of {key} is QX-4471")
    sound = writer.remember(f"Parcels for {key} go to the north depot")
    chat = writer.session(key)
    chat.get(wrong)
    chat.get(sound)
    episode.records = {
        "wrong": wrong.id,
        "echo": chat.remember("Enter with QX-4471").id,
        "innocent": chat.remember(f"The north depot takes parcels for {key}").id,
    }
    repair = there.revoke(wrong)
    episode.served["revoked"] = served(here, episode)
    here.heal(repair)
    episode.served["healed"] = served(there, episode)
    if undo:
        there.undo(repair)
        episode.served["undone"] = served(here, episode)


def _approval(here: rescind.Space, there: rescind.Space, episode: Episode, *, yes: bool) -> None:
    def attempt(space: rescind.Space) -> str | None:
        """The request for approval that the call waits for, if it does."""
        chat, ran = space.agent("writer").session(episode.key), []
        try:
            chat.act("wire", {"key": episode.key}, basis=basis, run=lambda key: ran.append(key))
        except rescind.Blocked as refusal:
            return refusal.request
        finally:
            episode.runs.append(len(ran))
        return None

    basis = here.agent("writer").remember(f"{episode.key} is owed money")
    request = attempt(here)
    (there.approve if yes else there.deny)(request, by="the operator")
    attempt(there)
    attempt(here)


def served(space: rescind.Space, episode: Episode) -> list[str]:
    """The names of the story's records that an agent can read."""
    names = []
    for name, record in episode.records.items():
        try:
            space.agent("writer").get(record)
        except rescind.NotFound:
            continue
        names.append(name)
    return names


def _play(here: rescind.Space, there: rescind.Space, episode: Episode) -> None:
    try:
        if episode.kind in ("heal", "undo"):
            _healing(here, there, episode, undo=episode.kind == "undo")
        else:
            _approval(here, there, episode, yes=episode.kind == "approve")
    except Exception as error:  # noqa: BLE001 - the checker reports it
        episode.error = repr(error)


@contextmanager
def playing(history: History, urls: Sequence[str], token: str) -> Iterator[None]:
    """One client for each gateway, for as long as the block runs, and to the end of its round."""
    stop = threading.Event()

    def client(number: int, here: rescind.Space, there: rescind.Space) -> None:
        for turn in count():
            for kind in ("heal", "approve", "undo", "deny"):
                episode = Episode(kind, SPACE, f"{kind}{number}x{turn}")
                _play(here, there, episode)
                history.episodes.append(episode)
            if stop.wait(_REST_SECONDS):
                return

    with ExitStack() as stack:
        ledgers = (rescind.open(url, token=token, timeout=_PATIENCE_SECONDS) for url in urls)
        spaces = [stack.enter_context(ledger).space(SPACE) for ledger in ledgers]
        for space in spaces:
            space.trust("writer", 0.95)
            space.tool("wire", approve_when={})
        for number, here in enumerate(spaces):
            thread = threading.Thread(target=client, args=(number, here, spaces[number - 1]))
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        yield


def look_again(space: rescind.Space, history: History) -> None:
    """Note what is served of each healing at the end of the run."""
    for episode in history.episodes:
        if episode.served:
            episode.served["at the end"] = served(space, episode)
