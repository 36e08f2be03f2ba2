"""A stand-in for kilnd on grpcio, which records what a client sends and can misbehave on cue."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import grpc

from harness.build import TIMEOUT
from harness.rpc import CHUNK_SIZE, digest, message

Response = dict[str, Any]  # the fields of a CompileResponse
Script = Callable[[Any], Iterator[Response]]  # takes grpcio's context


def diagnostic(severity: str, text: str) -> Response:
    return {"diagnostic": {"severity": severity, "text": text}}


class ScriptedDaemon:
    """Asks for every file of a Compile call, and then follows `script`."""

    def __init__(self) -> None:
        self.files = [("SHARED_OBJECT", "model.so", b"binary"), ("HEADER", "model.h", b"header")]
        self.script: Script = lambda _: self.deliver()
        self.wants_upload = True
        self.start: Any = None
        self.uploads: list[bytes] = []
        self.stalled = threading.Event()
        self.abandoned = threading.Event()
        method = grpc.stream_stream_rpc_method_handler(
            self._compile,
            request_deserializer=message("CompileRequest").FromString,
            response_serializer=self._serialize,
        )
        handler = grpc.method_handlers_generic_handler("kiln.v1.Compiler", {"Compile": method})
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(None).wait()

    @property
    def options(self) -> list[tuple[str, str]]:
        return sorted((option.name, option.value) for option in self.start.options)

    @property
    def received(self) -> dict[tuple[str, str], bytes]:
        """The last call's files by role and name, once checked against their digests."""
        assert [digest(data) for data in self.uploads] == [f.digest for f in self.start.files]
        names = [(file.Role.Name(file.role), file.name) for file in self.start.files]
        assert len(set(names)) == len(names)
        return dict(zip(names, self.uploads, strict=True))

    def announce(self) -> Response:
        files = [
            {"role": role, "name": name, "size": len(data), "digest": digest(data)}
            for role, name, data in self.files
        ]
        sizes = {"kernels_compiled": 3, "workspace_bytes": 1 << 33, "weight_bytes": 1 << 40}
        hashes = {"key": b"\x01" * 32, "graph_hash": b"\xab" * 32}
        origin = {"compiler": "c" * 16, "compile_milliseconds": 1 << 34}
        return {"artifact": {"cache": "MISS", "files": files, **sizes, **hashes, **origin}}

    def deliver(self) -> Iterator[Response]:
        yield self.announce()
        for index, (_, _, data) in enumerate(self.files):
            if digest(data) not in self.start.held_digests:
                for at in range(0, len(data), CHUNK_SIZE):
                    yield {"chunk": {"file": index, "data": data[at : at + CHUNK_SIZE]}}

    def stall(self, context: Any) -> Iterator[Response]:
        """A script that stops halfway through the download, until the client has gone."""
        context.add_callback(self.abandoned.set)
        yield self.announce()
        yield {"chunk": {"file": 0, "data": self.files[0][2][:1]}}
        self.stalled.set()
        self.abandoned.wait(TIMEOUT)

    @staticmethod
    def _serialize(response: Response) -> Any:
        return message("CompileResponse", **response).SerializeToString()

    def _compile(self, requests: Iterator[Any], context: Any) -> Iterator[Response]:
        self.start = next(requests).start
        if self.wants_upload:
            uploads = [bytearray() for _ in self.start.files]
            yield {"upload": {"files": range(len(uploads))}}
            while sum(map(len, uploads)) < sum(file.size for file in self.start.files):
                chunk = next(requests).chunk
                uploads[chunk.file] += chunk.data
            self.uploads = [bytes(data) for data in uploads]
        yield from self.script(context)
