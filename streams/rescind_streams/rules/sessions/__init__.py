"""A conversation as records.

Each turn is a record. A model's turn links to the turn before it and to what was read since, so a
session of any length adds only a few edges a turn. Start at `turns`.
"""
