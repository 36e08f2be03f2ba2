"""Calls a daemon through grpcio, message by message, with none of kiln's own client."""

import functools
import hashlib
import queue
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness.build import SOURCE_ROOT, TIMEOUT, execute, wait_until
from harness.daemon import Daemon
from harness.models import dense

Message = Any
Code = grpc.StatusCode
CHUNK_SIZE = 1 << 20


@functools.cache
def _descriptors() -> Any:
    root = SOURCE_ROOT / "proto"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "descriptors"
        execute("protoc", "-I", root, "-o", output, *root.rglob("*.proto"))
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


def message(type_name: str, /, **fields: Any) -> Message:
    """Make a message, given its type's full name or its name within kiln.v1."""
    full_name = type_name if "." in type_name else f"kiln.v1.{type_name}"
    return message_factory.GetMessageClass(_descriptors().FindMessageTypeByName(full_name))(
        **fields
    )


def matmul(seed: int = 0, rows: int = 4, columns: int = 8) -> bytes:
    """Return a model that is quick to compile, with 4 * rows * columns bytes of weights."""
    return bytes(dense(1, rows, columns, seed).SerializeToString())


def digest(contents: bytes) -> bytes:
    return hashlib.sha256(contents).digest()


def describe(contents: bytes, role: str = "MODEL", name: str = "") -> dict[str, Any]:
    return {"role": role, "name": name, "size": len(contents), "digest": digest(contents)}


def start(
    *files: dict[str, Any], held: Sequence[bytes] = (), dump: bool = False, **options: str
) -> Message:
    pairs = [{"name": name, "value": value} for name, value in options.items()]
    fields = {"files": files, "options": pairs, "held_digests": held, "dump": dump}
    return message("CompileRequest", start=fields)


def chunks(contents: bytes, file: int = 0, size: int = CHUNK_SIZE) -> list[Message]:
    parts = [contents[at : at + size] for at in range(0, len(contents), size)]
    return [message("CompileRequest", chunk={"file": file, "data": part}) for part in parts]


@dataclass
class Answer:
    """All that came back from a Compile or Hash call."""

    messages: list[Message] = field(default_factory=list)
    code: Any = None
    details: str = ""

    def all(self, kind: str) -> list[Message]:
        return [getattr(each, kind) for each in self.messages if each.WhichOneof("kind") == kind]

    @property
    def artifact(self) -> Message:
        assert self.code == Code.OK, self.details
        (artifact,) = self.all("artifact")
        return artifact

    @property
    def cache(self) -> str:
        return str(self.artifact.Cache.Name(self.artifact.cache))

    @property
    def errors(self) -> str:
        return "\n".join(
            each.text for each in self.all("diagnostic") if each.severity == each.ERROR
        )

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.all("diagnostic") if each.severity == each.WARNING]

    @property
    def files(self) -> dict[str, bytes]:
        """The files that were sent, checked against their sizes and digests."""
        files = {}
        for index, file in enumerate(self.artifact.files):
            if parts := [chunk.data for chunk in self.all("chunk") if chunk.file == index]:
                files[file.name] = b"".join(parts)
                assert len(files[file.name]) == file.size
                assert digest(files[file.name]) == file.digest
        return files


class Exchange:
    """A Compile or Hash call in progress. It uploads `contents` when asked to."""

    def __init__(self, method: Any, contents: Sequence[bytes], timeout: float) -> None:
        self._outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._contents = contents
        self.call = method(iter(self._outbox.get, None), timeout=timeout)
        self.call.add_done_callback(lambda _: self.half_close())
        self.answer = Answer()

    def send(self, messages: Iterable[Message]) -> None:
        for each in messages:
            self._outbox.put(each)

    def half_close(self) -> None:
        self._outbox.put(None)

    def _receive(self) -> Iterator[Message]:
        for received in self.call:
            self.answer.messages.append(received)
            for index in received.upload.files if self._contents else ():
                self.send(chunks(self._contents[index], index))
            yield received

    def read_until(self, kind: str) -> "Exchange":
        assert any(each.WhichOneof("kind") == kind for each in self._receive()), f"no {kind} came"
        return self

    def read_until_stage(self, stage: str) -> "Exchange":
        assert any(each.progress.stage == stage for each in self._receive()), f"no {stage} came"
        return self

    def finish(self) -> Answer:
        try:
            for _ in self._receive():
                pass
        except grpc.RpcError:
            pass
        self.answer.code, self.answer.details = self.call.code(), self.call.details()
        return self.answer


class Rpc:
    """One connection to a daemon or an address, with a bearer token and TLS if they are given."""

    def __init__(self, daemon: Daemon | str, token: str | None = None, tls: Any = None) -> None:
        address = daemon if isinstance(daemon, str) else daemon.address
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = (
            grpc.secure_channel(address, tls, options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def method(self, name: str) -> Any:
        """Return a callable for a method's full name, such as kiln.v1.Compiler.Stats."""
        method = _descriptors().FindMethodByName(name)
        sides = (
            "stream" if each else "unary"
            for each in (method.client_streaming, method.server_streaming)
        )
        call = getattr(self.channel, "_".join(sides))(
            f"/{method.containing_service.full_name}/{method.name}",
            lambda sent: sent if isinstance(sent, bytes) else sent.SerializeToString(),
            message_factory.GetMessageClass(method.output_type).FromString,
        )
        return functools.partial(call, metadata=self.metadata)

    def open(
        self,
        *messages: Message,
        contents: Sequence[bytes] = (),
        method: str = "Compile",
        timeout: float = TIMEOUT,
    ) -> Exchange:
        exchange = Exchange(self.method(f"kiln.v1.Compiler.{method}"), contents, timeout)
        exchange.send(messages)
        return exchange

    def send_all(self, *messages: Message, method: str = "Compile") -> Answer:
        """Send messages unasked, and half-close."""
        exchange = self.open(*messages, method=method)
        exchange.half_close()
        return exchange.finish()

    def begin(self, model: bytes, **options: Any) -> Exchange:
        """Start a compile and send the model at once, so that it needs no more attention."""
        return self.open(start(describe(model), **options), *chunks(model))

    def compile(self, model: bytes, **options: Any) -> Answer:
        return self.open(start(describe(model), **options), contents=[model]).finish()

    def stats(self) -> dict[str, int]:
        response = self.method("kiln.v1.Compiler.Stats")(message("StatsRequest"), timeout=TIMEOUT)
        return {counter.name: counter.value for counter in response.counters}

    def wait_for(self, **counters: int) -> None:
        wait_until(lambda: counters.items() <= self.stats().items())
