"""Carrying an application's changes over to a session that was rebuilt since it read its history.

This is a three-way merge: `outdated` has its base, and `changes` what the application did. The
result is the session's own timeline with those changes, so what a rebuild left out stays out. A
turn that a rebuild made goes if its prompt was removed, and loses the words that edits took out.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import (
    Copy,
    masked,
    swapped,
    swaps,
    words,
)
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.rebuild.changes import PLACEHOLDER, Changes, Merged
from rescind_streams.rules.rebuild.outdated import Base, is_step
from rescind_streams.rules.rebuild.remains import Remains

_Swaps = dict[str, str]


def merge(base: Base, changes: Changes) -> list[Merged]:
    exchanges, (everywhere, within) = _exchanges(base), _swaps(base, changes)

    def added_after(place: int) -> Iterator[Merged]:
        for new in changes.added[place]:
            is_remade = new.turn and new.turn.id not in base.places
            yield new._replace(message=swapped(new.message, everywhere)) if is_remade else new

    merged: list[Merged] = []
    added = sorted(changes.added, reverse=True)
    for (turn, message), place, prompt in base.placed():
        # A summary's place says when it was written, and not where it stands.
        while added and place is not None and added[-1] < (0 if turn.summary else place):
            merged += added_after(added.pop())
        if place is not None and not changes.keeps(place):
            continue
        if place is None and messages.gist(message) not in base.gists:
            # It goes if the application has none left of the turns that it was made for.
            kin = exchanges.get((prompt, is_step(message))) or [prompt]
            stripped = is_step(message) and prompt in changes.stepless
            if stripped or (prompt >= 0 and not any(map(changes.keeps, kin))):
                continue
        if turn.erased:
            message = PLACEHOLDER
        elif turn.id in base.places:
            message = changes.edit_of(base.places[turn.id], message)
        elif messages.gist(message) not in base.gists:
            message = swapped(message, ChainMap(within[prompt, turn.voice], everywhere))
        merged.append(Merged(message, turn))
    return merged + [new for place in reversed(added) for new in added_after(place)]


def _exchanges(base: Base) -> dict[tuple[int, bool], list[int]]:
    """The places of the replies to each prompt, and apart from them its calls and results."""
    found = defaultdict(list)
    for place, prompt in base.prompts():
        if place != prompt and not base[place].turn.erased:
            found[prompt, is_step(base[place].message)].append(place)
    return found


def _swaps(base: Base, changes: Changes) -> tuple[_Swaps, dict[tuple[int, Voice | None], _Swaps]]:
    """What stands for each word that edits took out: of the whole history, and of one turn."""
    everywhere: _Swaps = {}
    guessed: _Swaps = {}
    within: defaultdict[tuple[int, Voice | None], _Swaps] = defaultdict(dict)
    kept = words(base.theirs)
    remade: defaultdict[tuple[int, Voice | None], list[Message]] = defaultdict(list)
    for (turn, message), place, prompt in base.placed():
        remade[prompt, turn.voice] += [message] if place is None else []
    for place, prompt in base.prompts():
        (turn, was), theirs = base[place], changes.has.get(place)
        if theirs is None or messages.text(theirs) == messages.text(was):
            continue
        if turn.erased:
            guessed |= masked(remade[prompt, turn.voice], theirs)
            continue
        made = swaps(was, theirs, barred=base.lost)
        within[prompt, turn.voice] |= made
        everywhere |= {word: to for word, to in made.items() if word not in kept}
    guessed = {word: to for word, to in guessed.items() if word not in kept}
    return _fetched_again(base) | guessed | everywhere, within


def _fetched_again(base: Base) -> _Swaps:
    """For what a rebuild has fetched in place of an erased result, beyond the history's copy."""
    remains, copy = Remains(base.tables, base.session), Copy(base.theirs)
    lost = {prompt for place, prompt in base.prompts() if remains.is_lost(base[place].turn)}
    found: _Swaps = {}
    calls: set[str] = set()
    for (_, message), place, prompt in base.placed():
        if place is None and prompt in lost:
            calls.update(call.id for call in messages.calls(message) if copy.has(call))
            if any(result.id in calls for result in messages.results(message)):
                found |= copy.lacks(message)
    return found
