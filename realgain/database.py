"""Opens the SQLite files that several experiments share."""

import sqlite3
from pathlib import Path

from filelock import FileLock

from realgain.errors import RealgainError
from realgain.formats import FORMAT, check_format


def open_database(path: Path, schema: str) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=60)
    try:
        # SQLite does not wait for its turn to switch to WAL, and queued runs start together.
        with FileLock(path.with_suffix(".lock")):
            found = database.execute("PRAGMA user_version").fetchone()[0]
            if not found:
                database.executescript(
                    f"PRAGMA journal_mode = WAL; {schema}; PRAGMA user_version = {FORMAT}"
                )
    except sqlite3.DatabaseError as error:
        raise RealgainError(f"{path}: {error}. Restore the file, or move it away.") from None
    check_format(found, path)
    # A commit then survives a killed process without waiting for the disk.
    database.execute("PRAGMA synchronous = NORMAL")
    return database
