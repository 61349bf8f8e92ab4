"""Finding records by their words and their meaning, and filtering them by their metadata."""

from rescind_streams.state.search.index import SearchIndex

__all__ = ["SearchIndex"]
