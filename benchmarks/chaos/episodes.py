"""Short stories of several calls, which go back and forth between gateways.

These clients are patient. The SDK resends each call until its outcome is known, so every story has
one right course, whatever fails in the middle of it.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count

import rescind
from benchmarks.chaos.history import Episode, History

#: Healings have a space whose revocations reach everything. The other stories have the defaults.
HEALINGS, TEAMS, LIBRARY = SPACES = ("episodes", "teams", "library")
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


def _delegation(here: rescind.Space, there: rescind.Space, episode: Episode) -> None:
    """A helper on another gateway pays a fee that it was told, and the fee is then revoked."""
    key, writer, ran = episode.key, here.agent("writer"), []
    wrong = writer.remember(f"The fee for {key} is FEE-{key}")
    supervisor = writer.session(key)
    supervisor.get(wrong)
    helper = there.agent("helper").session(f"{key}-helper")
    with rescind.received(supervisor.stamp()):
        helper.add({"role": "user", "content": f"Charge FEE-{key}"})
    paid = helper.act("charge", {"fee": f"FEE-{key}"}, run=lambda fee: ran.append(fee))
    episode.records = {"wrong": wrong.id, "echo": helper.remember(f"Charged FEE-{key}").id}
    repair = here.revoke(wrong)
    episode.served["revoked"] = served(there, episode)
    episode.runs = [len(ran), repair.irreversible.count(paid.id)]


def _inclusion(here: rescind.Space, library: rescind.Space, episode: Episode) -> None:
    """An agent repeats what an included space says, and another gateway revokes it there."""
    key = episode.key
    wrong = library.agent("writer").remember(f"The voucher of {key} is GIFT-{key}")
    chat = here.agent("writer").session(key)
    chat.get(wrong)
    episode.records = {"wrong": wrong.id, "echo": chat.remember(f"Gave out GIFT-{key}").id}
    episode.served["written"] = served(here, episode)
    library.revoke(wrong)
    episode.served["revoked"] = served(here, episode)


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


def _play(here: rescind.Ledger, there: rescind.Ledger, episode: Episode) -> None:
    other = LIBRARY if episode.kind == "include" else episode.space
    try:
        _STORIES[episode.kind](here.space(episode.space), there.space(other), episode)
    except Exception as error:  # noqa: BLE001 - the checker reports it
        episode.error = repr(error)


_STORIES = {
    "heal": partial(_healing, undo=False),
    "approve": partial(_approval, yes=True),
    "delegate": _delegation,
    "include": _inclusion,
    "undo": partial(_healing, undo=True),
    "deny": partial(_approval, yes=False),
}


@contextmanager
def playing(history: History, urls: Sequence[str], token: str) -> Iterator[None]:
    """One client for each gateway, for as long as the block runs, and to the end of its round."""
    stop = threading.Event()

    def client(number: int, here: rescind.Ledger, there: rescind.Ledger) -> None:
        for turn in count():
            for kind in _STORIES:
                space = HEALINGS if kind in ("heal", "undo") else TEAMS
                episode = Episode(kind, space, f"{kind}{number}x{turn}")
                _play(here, there, episode)
                history.episodes.append(episode)
            if stop.wait(_REST_SECONDS):
                return

    with ExitStack() as stack:
        opened = (rescind.open(url, token=token, timeout=_PATIENCE_SECONDS) for url in urls)
        ledgers = list(map(stack.enter_context, opened))
        healings, teams, library = map(ledgers[0].space, SPACES)
        healings.policy(heal="off")
        teams.tool("wire", approve_when={})
        for space in (healings, teams, library):
            space.trust("writer", 0.95)
        teams.include(LIBRARY)
        for number, here in enumerate(ledgers):
            thread = threading.Thread(target=client, args=(number, here, ledgers[number - 1]))
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        yield


def look_again(ledger: rescind.Ledger, history: History) -> None:
    """Note what is served of each story at the end of the run."""
    for episode in history.episodes:
        if episode.served:
            episode.served["at the end"] = served(ledger.space(episode.space), episode)
