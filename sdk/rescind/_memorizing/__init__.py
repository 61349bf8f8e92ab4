"""Keeping memory up to date with a conversation. `facts.py` explains how."""

from rescind._memorizing.facts import Memorized, memorize
from rescind._memorizing.questions import resolve

__all__ = ["Memorized", "memorize", "resolve"]
