"""Long values are stored once: a row holds a hash, which names a list of shared chunks.

Chunks are cut where the content says so, not at fixed offsets. A document is therefore cut alike
in its scenario, in each agent's prompt and in a tool's result, whatever stands around it.
"""

import re
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from secrets import token_hex
from typing import Any

import duckdb
import duckdb.func

SHORTEST_CHUNK, LONGEST_CHUNK = 256, 4096
_MIXER = int.from_bytes(sha256().digest()[:16]) | 1
_BATCH_BYTES = 8 << 20
_MARKED = re.compile("\x01(.{36})")  # no JSON text holds this character unescaped

_JOINED = """
    select string_agg(text, '' order by place) as text, owner from (
      select hash as owner, unnest(chunks) as chunk, generate_subscripts(chunks, 1) as place
      from packed_texts where {wanted}
    ) join packed_chunks on chunk = packed_chunks.hash group by owner
"""
IN_PLAIN_SQL = f"""
    create or replace macro long_value(wanted) as
    (select any_value(text)::json from ({_JOINED.format(wanted="packed_texts.hash = wanted")}))
"""
"""For the views in the file, which any DuckDB client can read."""


def hash_of(data: bytes) -> str:
    """It ends in the length, so that a reader can tell how much it is about to fetch."""
    return f"{sha256(data).hexdigest()[:24]}{len(data):08x}"


def chunks_of(data: bytes) -> Iterator[bytes]:
    """Of UTF-8. Each byte of the product depends on the 16 before it, so it is a rolling hash."""
    rolling = (int.from_bytes(data, "little") * _MIXER).to_bytes(len(data) + 16, "little")
    start = 0
    while start < len(data):
        end = rolling.find(0x55, start + SHORTEST_CHUNK, start + LONGEST_CHUNK)
        end = end if end > 0 else start + LONGEST_CHUNK
        while end < len(data) and data[end] >> 6 == 0b10:  # inside a character
            end += 1
        yield data[start:end]
        start = end


class _Fetcher:
    """DuckDB calls `announce` for a whole vector of rows, and then `get` for each in turn."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor
        self._coming: deque[str] = deque()
        self._held: dict[str, str] = {}

    def announce(self, text: str) -> str:
        self._coming.extend(_MARKED.findall(text))
        return text

    def get(self, marked: str) -> str | None:
        """None if a damaged journal lost it."""
        wanted = marked[1:]
        while self._coming and self._coming.popleft() != wanted:
            pass
        if wanted not in self._held:
            batch, size = {wanted}, 0
            for name in self._coming:
                if (size := size + (name not in batch) * int(name[-8:], 16)) > _BATCH_BYTES:
                    break
                batch.add(name)
            query = _JOINED.format(wanted="hash in (select unnest(?::uuid[]))")
            self._held.clear()
            found = self._cursor.execute(query, [[*batch]]).fetchall()
            self._held = {str(owner): text for text, owner in found}
        return self._held.get(wanted)

    def splice(self, text: str) -> str | None:
        """Each marked hash becomes its value, less the outer brackets."""
        pieces = _MARKED.split(text)
        for index in range(1, len(pieces), 2):
            if (value := self.get(f"\x01{pieces[index]}")) is None:
                return None
            pieces[index] = value[1:-1]
        return "".join(pieces)


def fetch_on_demand(db: duckdb.DuckDBPyConnection, cursor: duckdb.DuckDBPyConnection) -> None:
    """Have the views of `db` fetch long values through `cursor`, as a query comes to them.

    The join of `IN_PLAIN_SQL` holds all its values in memory before it gives a row, and DuckDB
    runs part of it even for a query that reads none. A function has neither fault.
    """
    fetcher, own = _Fetcher(cursor), f"packed_{token_hex(4)}"  # one `db` may see several stores
    for name, kind in (("announce", "VARCHAR"), ("get", "JSON"), ("splice", "JSON")):
        given: Any = (f"{own}_{name}", getattr(fetcher, name), ["VARCHAR"], kind)
        db.create_function(*given, null_handling=duckdb.func.FunctionNullHandling.SPECIAL)
    db.execute(f"""
        create or replace macro long_value(wanted) as {own}_get({own}_announce(chr(1) || wanted));
        create or replace macro long_values(text) as
          if(contains(text, chr(1)), {own}_splice({own}_announce(text)), text::json)
    """)
