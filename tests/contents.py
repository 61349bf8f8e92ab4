"""Searching records for a text that they should have lost."""

from msgspec.structs import replace


def undated(records):
    """Every field of the records as text, less the times, which hold any short number by chance."""
    return str([replace(record, created_at=None) for record in records])
