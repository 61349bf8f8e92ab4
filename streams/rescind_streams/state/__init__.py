"""One space's tables and search index, folded from events."""
