"""Short sequences of messages, and the facts that should be current after each.

A language model wrote and labelled them all before any had been run; no person has checked them.
"""

import re
from typing import NamedTuple


class Topic(NamedTuple):
    """Five things that a user might say of one matter, and patterns for its two values."""

    old: str
    new: str
    first: str
    paraphrase: str
    change: str
    retraction: str
    #: Somebody else has the new value.
    other: str


class Sequence(NamedTuple):
    kind: str
    #: Each is said in a session of its own, as a question of the assistant's (or "") and a reply.
    exchanges: list[tuple[str, str]]
    #: For each current fact, the patterns that it has to match.
    current: list[tuple[str, ...]]
    #: What was taken back. One memory may be left that denies it.
    denied: str = ""


_TOPICS = """\
lyon|oslo|I live in Lyon.|My home is in Lyon.|I moved to Oslo last week.|I don't live in Lyon any more.|My sister Ida lives in Oslo.
vegan|pesc|I'm vegan.|I follow a vegan diet.|I'm a pescatarian these days.|Actually, I am not vegan.|My brother Tom is a pescatarian.
nurse|teach|I work as a nurse.|I'm a nurse by profession.|I changed careers and now work as a teacher.|I am no longer a nurse.|My wife Mara works as a teacher.
volvo|tesla|I drive a Volvo.|My car is a Volvo.|I traded my car in for a Tesla.|I sold the Volvo.|My neighbour Raj drives a Tesla.
0142|0199|My phone number is 555-0142.|You can call me on 555-0142.|My new phone number is 555-0199.|555-0142 is not my number after all.|My father Abe's phone number is 555-0199.
acme|globex|I work at Acme.|Acme is my employer.|I started a new job at Globex.|I have left Acme.|My friend Lena works at Globex.
green|purple|My favourite colour is green.|Green is the colour I like best.|These days my favourite colour is purple.|Green is not my favourite colour, I was joking.|My daughter Zoe's favourite colour is purple.
window|aisle|I prefer window seats on flights.|When I fly I like to sit by the window.|From now on I want aisle seats on flights.|I no longer prefer window seats.|My colleague Ben prefers aisle seats on flights.
basic|premium|I'm on the Basic plan.|My subscription is the Basic plan.|I upgraded to the Premium plan.|I cancelled my Basic plan.|My partner Kim is on the Premium plan.
kiln|forge|My email is jo@kiln.example.|Reach me by email at jo@kiln.example.|My email has changed to jo@forge.example.|I don't use jo@kiln.example any more.|My assistant Pat's email is pat@forge.example.
42|44|My shoe size is 42.|I wear size 42 shoes.|Correction: my shoe size is 44.|I was wrong, my shoe size isn't 42.|My son Leo's shoe size is 44.
okafor|lindqvist|My doctor is Dr Okafor.|Dr Okafor is my physician.|I switched doctors and see Dr Lindqvist now.|Dr Okafor is no longer my doctor.|My mother Ana's doctor is Dr Lindqvist.
iphone|pixel|My phone is an iPhone.|I use an iPhone.|I replaced my phone with a Pixel.|I don't have an iPhone any more.|My cousin Eli uses a Pixel.
june|september|My wedding is in June.|I'm getting married in June.|We moved the wedding to September.|My June wedding is cancelled.|My niece Ola's wedding is in September.
physics|law|I study physics.|I'm a physics student.|I switched my major to law.|I stopped studying physics.|My roommate Sam studies law.
500|800|My travel budget is 500 euros.|I can spend 500 euros on travel.|My travel budget has gone up to 800 euros.|I don't have the 500 euro travel budget any more.|My boss Uma's travel budget is 800 euros.
night|day|I work the night shift.|My shifts are at night.|I have been moved to the day shift.|I don't work nights any more.|My husband Ivo works the day shift.
visa|paypal|I pay by Visa.|My payment method is Visa.|I pay by PayPal from now on.|I no longer pay by Visa.|My uncle Max pays by PayPal."""  # noqa: E501
TOPICS = [Topic(*line.split("|")) for line in _TOPICS.splitlines()]

_REFERENCES = (
    ("Is your hotel the Marlowe on Dock Street?", "Yes, that one.", "marlowe"),
    ("Is your dog a beagle or a collie?", "The first.", "beagle"),
    ("Are you allergic to peanuts?", "Yes, I am.", "peanut"),
    ("Do you bank with Nordbank?", "Correct.", "nordbank"),
    ("Is your native language Dutch or Danish?", "The latter.", "danish"),
    ("Do you mean your flat in Porto?", "Yes, that's where I live.", "porto"),
)
_DENIAL = re.compile(r"\b(no|not|never|sold|left|cancel+ed|stopped|former|used to)\b|n't")


def sequences() -> list[Sequence]:
    found = []
    for topic, following in zip(TOPICS, [*TOPICS[1:], TOPICS[0]], strict=True):
        old, person = (topic.old,), topic.other.split()[2].removesuffix("'s").lower()
        relative = f"{person}|{topic.other.split()[1]}"
        for kind, second, current in (
            ("new fact", following.first, [old, (following.old,)]),
            ("repeat", topic.first, [old]),
            ("paraphrase", topic.paraphrase, [old]),
            ("change", topic.change, [(topic.new,)]),
            ("retraction", topic.retraction, []),
            ("another person", topic.other, [old, (topic.new, relative)]),
        ):
            denied = topic.old if kind == "retraction" else ""
            found.append(Sequence(kind, [("", topic.first), ("", second)], current, denied))
    return found + [Sequence("reference", [(q, reply)], [(key,)]) for q, reply, key in _REFERENCES]


def is_exact(sequence: Sequence, memories: list[str]) -> bool:
    """Whether there is one memory for each current fact, and no other."""
    left = [text.lower() for text in memories]
    for patterns in sequence.current:
        stating = (t for t in left if all(re.search(p, t) for p in patterns))
        if (text := next((t for t in stating if not _DENIAL.search(t)), None)) is None:
            return False
        left.remove(text)
    return not left or bool(sequence.denied and len(left) == 1 and _DENIAL.search(left[0]))
