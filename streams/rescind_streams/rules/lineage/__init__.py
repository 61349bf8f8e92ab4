"""What a record came from, and what it inherits.

A record has *parents*, which its writer cited, and *exposures*, which its writer had only been
given. Ids rise with time, so every link points to a lower id and a walk can stop early.
"""
