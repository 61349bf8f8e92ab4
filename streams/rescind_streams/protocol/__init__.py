"""The rules. They are pure: no I/O, clock, randomness or threads. Start at `decide`."""
