"""Compile calls on bare HTTP/2 connections, which cost the test less than they cost the daemon."""

from collections.abc import Sequence
from pathlib import Path

from harness.http2 import Http2, framed, unframed
from harness.rpc import Answer, Code, chunks, describe, message, start

COMPILE = "/kiln.v1.Compiler/Compile"
_CODES = {str(code.value[0]): code for code in Code}


def request_body(model: bytes, emit: str, upload: bool, held: Sequence[bytes] = ()) -> bytes:
    messages = [start(describe(model), emit=emit, held=held), *(chunks(model) if upload else ())]
    return b"".join(framed(each.SerializeToString()) for each in messages)


def begin(connection: Http2, body: bytes) -> int:
    stream = connection.open(COMPILE)
    connection.write(stream, body, end=True)
    return stream


def finish(connection: Http2, stream: int) -> Answer:
    headers, data = connection.response(stream)
    received = [message("CompileResponse").FromString(each) for each in unframed(data)]
    return Answer(received, _CODES[headers["grpc-status"]], headers.get("grpc-message", ""))


def digests(answer: Answer) -> list[bytes]:
    """Return the digests of an artifact's files, which must match whatever was downloaded."""
    assert answer.files is not None
    return [file.digest for file in answer.artifact.files]


def processes_in(folder: Path) -> list[int]:
    """Return the processes that work below a folder, as the daemon's children do."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(int(process.name))
        except OSError:
            continue
    return found
