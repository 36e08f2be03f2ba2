"""Speaks HTTP/2 frame by frame, for what no well-behaved client would send or show."""

import ctypes
import socket
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from harness.build import TIMEOUT
from harness.daemon import Daemon

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
END_STREAM = ACK = 1
END_HEADERS = 4
MAX_WINDOW = 2**31 - 1
DEFAULT_WINDOW = 65535
_FRAME_SIZE = 16384
_SETTINGS_INITIAL_WINDOW_SIZE = 4


class Kind(IntEnum):
    DATA = 0
    HEADERS = 1
    RST_STREAM = 3
    SETTINGS = 4
    PING = 6
    GOAWAY = 7
    WINDOW_UPDATE = 8
    CONTINUATION = 9


@dataclass
class Frame:
    kind: int
    flags: int
    stream: int
    payload: bytes
    headers: dict[str, str] = field(default_factory=dict)


def framed(message: bytes, flag: int = 0) -> bytes:
    """Put gRPC's prefix before a message."""
    return struct.pack(">BI", flag, len(message)) + message


def unframed(data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        end = at + 5 + int.from_bytes(data[at + 1 : at + 5])
        yield data[at + 5 : end]
        at = end


def frame_bytes(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def header_block(headers: Mapping[str, str]) -> bytes:
    return b"".join(b"\0" + _hpack_string(n) + _hpack_string(v) for n, v in headers.items())


def _hpack_string(text: str) -> bytes:
    size, prefix = len(text), bytearray()
    if size >= 127:
        prefix.append(127)
        size -= 127
        while size >= 128:
            prefix.append(size % 128 + 128)
            size //= 128
    return bytes([*prefix, size]) + text.encode()


class _Header(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("value", ctypes.c_void_p),
        ("name_size", ctypes.c_size_t),
        ("value_size", ctypes.c_size_t),
        ("flags", ctypes.c_uint8),
    )


class _Inflater:
    """HPACK's decoder, borrowed from the library that the daemon needs anyway."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnghttp2.so.14")
        self._state = ctypes.c_void_p()
        assert self._library.nghttp2_hd_inflate_new(ctypes.byref(self._state)) == 0

    def decode(self, block: bytes) -> dict[str, str]:
        headers, header, flags = {}, _Header(), ctypes.c_int()
        is_final, has_header = 1, 2
        while not flags.value & is_final:
            outputs = (ctypes.byref(header), ctypes.byref(flags))
            size = ctypes.c_size_t(len(block))
            used = self._library.nghttp2_hd_inflate_hd2(self._state, *outputs, block, size, 1)
            assert used >= 0
            if flags.value & has_header:
                name = ctypes.string_at(header.name, header.name_size).decode()
                headers[name] = ctypes.string_at(header.value, header.value_size).decode()
            block = block[used:]
        self._library.nghttp2_hd_inflate_end_headers(self._state)
        return headers


def connect_socket(daemon: Daemon) -> socket.socket:
    if not daemon.address.startswith("unix:"):
        host, port = daemon.address.rsplit(":", 1)
        connection = socket.create_connection((host, int(port)), TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    connection.connect(daemon.address.removeprefix("unix:"))
    return connection


class Http2:
    """A connection whose streams may each receive `window` bytes, until given more."""

    def __init__(self, daemon: Daemon, window: int = MAX_WINDOW) -> None:
        self.socket = connect_socket(daemon)
        self._input = self.socket.makefile("rb")
        self._inflater = _Inflater()
        self._next_stream = 1
        self.socket.sendall(PREFACE)
        self.send(Kind.SETTINGS, 0, 0, struct.pack(">HI", _SETTINGS_INITIAL_WINDOW_SIZE, window))
        self.grant(0, MAX_WINDOW - DEFAULT_WINDOW)
        self.read_until(Kind.SETTINGS)
        self.send(Kind.SETTINGS, ACK, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.socket.close()

    def send(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        self.socket.sendall(frame_bytes(kind, flags, stream, payload))

    def grant(self, stream: int, size: int) -> None:
        self.send(Kind.WINDOW_UPDATE, 0, stream, size.to_bytes(4))

    def open(self, path: str, overrides: Mapping[str, str] | None = None) -> int:
        stream, self._next_stream = self._next_stream, self._next_stream + 2
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "kilnd"}
        headers |= {"content-type": "application/grpc", "te": "trailers", **(overrides or {})}
        block = header_block(headers)
        for at in range(0, len(block), _FRAME_SIZE):
            flags = END_HEADERS if at + _FRAME_SIZE >= len(block) else 0
            kind = Kind.CONTINUATION if at else Kind.HEADERS
            self.send(kind, flags, stream, block[at : at + _FRAME_SIZE])
        return stream

    def write(self, stream: int, data: bytes, end: bool = False, piece: int = _FRAME_SIZE) -> None:
        for at in range(0, len(data), piece):
            self.send(Kind.DATA, 0, stream, data[at : at + piece])
        if end:
            self.send(Kind.DATA, END_STREAM, stream)

    def frames(self) -> Iterator[Frame]:
        """Yield frames until the daemon closes the connection."""
        while header := self._input.read(9):
            kind, flags, stream = struct.unpack(">BBI", header[3:])
            frame = Frame(kind, flags, stream, self._input.read(int.from_bytes(header[:3])))
            if kind == Kind.HEADERS:
                frame.headers = self._inflater.decode(frame.payload)
            yield frame

    def read_until(self, kind: int) -> Frame:
        return next(frame for frame in self.frames() if frame.kind == kind)

    def response(self, stream: int) -> tuple[dict[str, str], bytes]:
        """Read a stream to its end, and return its headers and trailers, and its data."""
        headers: dict[str, str] = {}
        data = []
        for frame in (each for each in self.frames() if each.stream == stream):
            assert frame.kind != Kind.RST_STREAM, "the stream was reset before its status"
            headers |= frame.headers
            if frame.kind == Kind.DATA:
                data.append(frame.payload)
            if frame.kind == Kind.HEADERS and frame.flags & END_STREAM:
                return headers, b"".join(data)
        raise AssertionError("the connection ended before the status")
