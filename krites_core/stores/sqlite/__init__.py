"""The SQLite store: no server, shared by the threads and processes of one machine."""

from krites_core.stores.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
