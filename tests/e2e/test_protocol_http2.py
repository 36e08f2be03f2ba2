"""The daemon's HTTP/2 and gRPC framing, against a client that follows no rules."""

import contextlib
import random
import socket

import pytest

from harness.build import TIMEOUT
from harness.http2 import (
    ACK,
    END_HEADERS,
    PREFACE,
    Http2,
    Kind,
    connect_socket,
    frame_bytes,
    framed,
    unframed,
)
from harness.rpc import Rpc, chunks, describe, matmul, message, start

COMPILE = "/kiln.v1.Compiler/Compile"
STATS = "/kiln.v1.Compiler/Stats"


def encode(*messages):
    return b"".join(framed(each.SerializeToString()) for each in messages)


def status_of_stats(connection):
    stream = connection.open(STATS)
    connection.write(stream, framed(b""), end=True)
    return connection.response(stream)[0]["grpc-status"]


def send_and_await_close(daemon, data):
    with connect_socket(daemon) as connection, contextlib.suppress(OSError):
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(65536):
            pass


@pytest.mark.parametrize(
    ("path", "headers", "body", "http_status", "grpc_status"),
    [
        ("/kiln.v1.Compiler/Other", {}, framed(b""), "200", "12"),
        (STATS + "x" * 500, {}, framed(b""), "200", "12"),
        (STATS, {":method": "PUT"}, framed(b""), "405", "13"),
        (STATS, {"content-type": "text/plain"}, framed(b""), "415", "13"),
        (STATS, {"content-type": "application/grpc+proto"}, framed(b""), "200", "0"),
        (STATS, {"grpc-timeout": "99999999H"}, framed(b""), "200", "0"),
        (STATS, {"grpc-timeout": "999999999H"}, framed(b""), "200", "3"),
        (STATS, {"grpc-timeout": "soon"}, framed(b""), "200", "3"),
        (STATS, {"padding": "x" * 20000}, framed(b""), "200", "8"),
        (STATS, {"grpc-encoding": "gzip"}, framed(b"x", flag=1), "200", "12"),
        (STATS, {}, b"", "200", "3"),
        (COMPILE, {}, framed(b"12345")[:-1], "200", "3"),
        (COMPILE, {}, b"\0\xff\xff\xff\xff", "200", "8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_call_gets_a_status_and_the_connection_lives_on(
    daemon, path, headers, body, http_status, grpc_status
):
    with Http2(daemon) as connection:
        stream = connection.open(path, headers)
        connection.write(stream, body, end=True)
        response, _ = connection.response(stream)
        assert (response[":status"], response["grpc-status"]) == (http_status, grpc_status)
        assert ("grpc-message" in response) == (grpc_status != "0")
        assert status_of_stats(connection) == "0"


def test_an_early_status_is_followed_by_a_reset_without_error(daemon):
    with Http2(daemon) as connection:
        stream = connection.open(COMPILE)
        connection.write(stream, encode(start()))
        assert connection.response(stream)[0]["grpc-status"] == "3"
        reset = connection.read_until(Kind.RST_STREAM)
        assert (reset.stream, reset.payload) == (stream, bytes(4))


def test_the_daemon_enforces_a_deadline_itself(daemon):
    with Http2(daemon) as connection:
        stream = connection.open(COMPILE, {"grpc-timeout": "20m"})
        assert connection.response(stream)[0]["grpc-status"] == "4"


@pytest.mark.parametrize("piece", [1, 3, 7])
def test_messages_may_be_split_anywhere(daemon, piece):
    model = matmul(seed=piece)
    with Http2(daemon) as connection:
        stream = connection.open(COMPILE)
        body = encode(start({"role": "MODEL"}), *chunks(model, size=50))
        connection.write(stream, body, end=True, piece=piece)
        headers, data = connection.response(stream)
    assert headers["grpc-status"] == "0"
    responses = [message("CompileResponse").FromString(each) for each in unframed(data)]
    assert Rpc(daemon).compile(model).artifact.key in {each.artifact.key for each in responses}


def test_streams_past_the_limit_are_not_served(start_daemon):
    daemon = start_daemon()
    with Http2(daemon) as connection:
        for _ in range(129):
            connection.open(COMPILE)
        assert any(frame.kind in (Kind.GOAWAY, Kind.RST_STREAM) for frame in connection.frames())
    assert Rpc(daemon).stats()["requests"] == 128


def test_a_protocol_error_gets_a_goaway(daemon):
    with Http2(daemon) as connection:
        connection.send(Kind.HEADERS, END_HEADERS, 1, b"\xff" * 20)
        compression_error = 9
        assert int.from_bytes(connection.read_until(Kind.GOAWAY).payload[4:8]) == compression_error
        assert not list(connection.frames())


def test_junk_ends_only_its_own_connection(daemon):
    generator = random.Random(1)
    with Http2(daemon) as bystander:
        for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01" + bytes(200), PREFACE[:9]):
            send_and_await_close(daemon, junk)
        for _ in range(100):
            frames = [frame_bytes(Kind.SETTINGS, 0, 0)]
            for _ in range(10):
                size, kind = generator.choice([0, 4, 5, 8, 30]), generator.randrange(11)
                stream, flags = generator.randrange(4), generator.randrange(64)
                frames.append(frame_bytes(kind, flags, stream, generator.randbytes(size)))
            send_and_await_close(daemon, PREFACE + b"".join(frames))
        assert status_of_stats(bystander) == "0"


def test_damaged_requests_each_get_a_status(daemon):
    generator = random.Random(2)
    files = (describe(b"junk"), describe(b"", "EXTERNAL_DATA", "weights"))
    original = start(*files, held=[bytes(32)], emit="c").SerializeToString()
    with Http2(daemon) as connection:
        for _ in range(300):
            damaged = bytearray(original)
            for _ in range(generator.randint(1, 3)):
                damaged[generator.randrange(len(damaged))] = generator.randrange(256)
            stream = connection.open(COMPILE)
            connection.write(stream, framed(damaged) + encode(*chunks(b"junk")), end=True)
            assert connection.response(stream)[0]["grpc-status"] in ("3", "8")


def test_resets_at_any_moment_leave_nothing_running(start_daemon):
    daemon = start_daemon()
    with Http2(daemon) as connection:
        for seed in range(40):
            model = matmul(seed % 5)
            stream = connection.open(COMPILE)
            connection.write(stream, encode(start(describe(model)), *chunks(model)))
            for _ in range(seed % 8):
                connection.send(Kind.PING, 0, 0, bytes(8))
                connection.read_until(Kind.PING)
            connection.send(Kind.RST_STREAM, 0, stream, (8).to_bytes(4))
        assert status_of_stats(connection) == "0"
    rpc = Rpc(daemon)
    rpc.wait_for(requests=40, compiles_running=0, compiles_queued=0, failures=0)
    assert rpc.compile(matmul()).files


def test_draining_says_goaway_twice_and_refuses_new_work_between(start_daemon):
    daemon = start_daemon()
    with Http2(daemon) as connection:
        uploading = connection.open(COMPILE)
        connection.write(uploading, encode(start(describe(matmul()))))
        connection.read_until(Kind.DATA)

        # In one write with the Stop, so that no timer can come between them.
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.write(connection.open("/kiln.v1.Compiler/Stop"), framed(b""), end=True)
        late, check = connection.open(COMPILE), connection.open("/grpc.health.v1.Health/Check")
        connection.write(check, framed(b""), end=True)
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)

        seen = []
        for frame in connection.frames():
            seen.append(frame)
            if frame.kind == Kind.PING:
                connection.send(Kind.PING, ACK, 0, frame.payload)
            if frame.kind == Kind.GOAWAY and frame.payload[:4] == check.to_bytes(4):
                connection.write(uploading, encode(*chunks(matmul())), end=True)

    goodbyes = [frame.payload for frame in seen if frame.kind == Kind.GOAWAY]
    assert goodbyes == [b"\x7f\xff\xff\xff" + bytes(4), check.to_bytes(4) + bytes(4)]
    statuses = {f.stream: f.headers["grpc-status"] for f in seen if "grpc-status" in f.headers}
    assert (statuses[uploading], statuses[late]) == ("0", "14")
    not_serving = framed(b"\x08\x02")
    assert [f.payload for f in seen if (f.kind, f.stream) == (Kind.DATA, check)] == [not_serving]
    assert daemon.process.wait(TIMEOUT) == 0
