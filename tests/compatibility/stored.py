"""Moves stored artifacts to other keys, in the formats that they were written in.

A key covers the compiler, so no request of a later build leads to an old artifact unless it is
moved. Only the key and the checksums change, and none of kiln's code takes part.
"""

import ctypes
import hashlib
import sqlite3
import struct
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

_ARTIFACT = 0
_CHUNK_SIZE = 1 << 20
_SEAL_SIZE = 32


class _Hash128(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def _number(value: int) -> bytes:
    return struct.pack("<Q", value)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _address(key: bytes) -> bytes:
    return _sized(b"default") + _number(_ARTIFACT) + key


def _xxh3(data: bytes) -> bytes:
    prototype = ctypes.CFUNCTYPE(_Hash128, ctypes.c_char_p, ctypes.c_size_t)
    found = prototype(("XXH3_128bits", ctypes.CDLL("libxxhash.so.0")))(data, len(data))
    return _number(found.low) + _number(found.high)


def move_entries(path: Path, new_keys: Mapping[bytes, bytes]) -> None:
    """Give the artifacts in a cache.db other keys."""
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,), "add the new schema here"
        for old, new in new_keys.items():
            query = "SELECT id, size, record FROM entries WHERE key = ?"
            entry, size, record = database.execute(query, [old]).fetchone()
            checksum = _digest(_address(new), _number(size), _sized(record))
            update = "UPDATE entries SET key = ?, checksum = ? WHERE id = ?"
            database.execute(update, [new, checksum, entry])
            query = "SELECT position, data FROM chunks WHERE entry = ?"
            for position, data in database.execute(query, [entry]).fetchall():
                checksum = _digest(new, _number(position * _CHUNK_SIZE), _xxh3(data))
                update = "UPDATE chunks SET checksum = ? WHERE entry = ? AND position = ?"
                database.execute(update, [checksum, entry, position])


def move_object(stored: bytes, old: bytes, new: bytes) -> bytes:
    """Return an artifact of a shared cache, sealed for another key."""
    body, seal = stored[:-_SEAL_SIZE], stored[-_SEAL_SIZE:]
    assert seal == _digest(_address(old), body), "add the new format here"
    return body + _digest(_address(new), body)
