"""One space's tables, folded from events."""
