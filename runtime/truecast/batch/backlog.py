"""A copy of a batch's rows on disk, so that the input is read only once and memory does not grow with it."""

import pickle
import sqlite3
from collections.abc import Iterator

from truecast.batch.rows import Row


class Backlog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE rows (row BLOB, is_pending)")
        database.execute("CREATE TABLE first_lines (id BLOB PRIMARY KEY, line INTEGER) WITHOUT ROWID")

    def claim_id(self, row: Row) -> int:
        """Give the id to this row if no other has it yet, and return the line of the row that has it."""
        key = id_key(row.custom_id)
        self._database.execute("INSERT OR IGNORE INTO first_lines VALUES (?, ?)", (key, row.line))
        return int(self._database.execute("SELECT line FROM first_lines WHERE id = ?", (key,)).fetchone()[0])

    def add(self, row: Row, *, is_pending: bool) -> None:
        """Keep the row without its body, which would repeat the schema. A pending row is one still to be sent."""
        self._database.execute("INSERT INTO rows VALUES (?, ?)", (pickle.dumps(row._replace(body=None)), is_pending))

    def rows(self, *, only_pending: bool = False) -> Iterator[Row]:
        """In the input's order."""
        found = self._database.execute("SELECT row FROM rows WHERE is_pending >= ? ORDER BY rowid", (only_pending,))
        return (pickle.loads(row) for (row,) in found)


def id_key(custom_id: str) -> bytes:
    return custom_id.encode(errors="surrogatepass")
