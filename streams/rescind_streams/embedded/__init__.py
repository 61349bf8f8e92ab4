"""A ledger in a folder: one SQLite file a space, which many processes may share."""

from rescind_streams.embedded.folder import Folder

__all__ = ["Folder"]
