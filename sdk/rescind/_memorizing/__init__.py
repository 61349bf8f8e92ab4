"""Keeping memory up to date with a conversation. `facts.py` explains how."""

from rescind._memorizing.facts import Memorized as Memorized
from rescind._memorizing.facts import memorize as memorize
from rescind._memorizing.questions import resolve as resolve
