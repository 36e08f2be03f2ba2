"""A bucket as the shared cache: its URL, its credentials, and signatures as botocore makes them."""

import re

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.daemon import run_kilnd
from harness.rpc import Rpc, matmul

LASTING = Credentials("AKIALASTING", "last/ing+secret")
TEMPORARY = Credentials("ASIATEMPORARY", "tempo:rary=secret", "To/ken+" * 300 + "==")


@pytest.fixture
def node(start_daemon, store, tmp_path):
    def start(url="s3://models/kiln", **variables):
        env = {"AWS_ENDPOINT_URL": store.url, "HOME": str(tmp_path), **variables}
        return start_daemon("--shared-cache", url, "--shared-cache-timeout", "10m", env=env)

    return start


def variables_of(credentials):
    return {
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_SESSION_TOKEN": credentials.token or "",
    }


def use(daemon, seed=0):
    rpc = Rpc(daemon)
    answer = rpc.compile(matmul(seed), emit="c")
    rpc.wait_for(shared_writes_pending=0)
    return answer


def assert_signed(store, credentials, region):
    assert {each.method for each in store.requests} == {"GET", "PUT"}
    signer = S3SigV4Auth(credentials, "s3", region)
    for each in store.requests:
        names = sorted(name for name in each.headers if re.match("host|x-amz-", name))
        request = AWSRequest(
            each.method, store.url + each.path, {n: each.headers[n] for n in names}
        )
        request.context["timestamp"] = each.headers["x-amz-date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert each.headers["authorization"].replace(", ", ",") == (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)},"
            f"SignedHeaders={';'.join(names)},Signature={signer.signature(text, request)}"
        )
        assert each.headers.get("x-amz-security-token") == credentials.token
    store.requests.clear()


@pytest.mark.parametrize("credentials", [LASTING, TEMPORARY], ids=["lasting", "temporary"])
def test_requests_are_signed(node, store, credentials):
    env = {**variables_of(credentials), "AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "other"}
    daemon = node("s3://models//a b+é/~c_/", **env)
    assert use(daemon).cache == "MISS"
    assert all(path.startswith("/models/a%20b%2B%C3%A9/~c_/v1/") for path in store.objects)
    assert_signed(store, credentials, "eu-west-1")
    assert "secret" not in daemon.log
    assert use(node("s3://models/a b+é/~c_", **env)).cache == "SHARED"


def test_renewed_profile_applies_at_once(node, store, tmp_path):
    def write(credentials):
        lines = [f"{name.lower()} = {value}" for name, value in variables_of(credentials).items()]
        others = ["aws_access_key_id=other", "aws_secret_access_key=other"]
        text = ["\ufeff[ farm ]", "# aws_access_key_id = old", *lines, "[default]", *others]
        (tmp_path / ".aws/credentials").write_text("\r\n".join(text))

    daemon = node(AWS_PROFILE="farm")
    use(daemon)
    assert not any("authorization" in each.headers for each in store.requests)
    store.requests.clear()
    (tmp_path / ".aws").mkdir()
    for seed, credentials in enumerate([TEMPORARY, LASTING], 1):
        write(credentials)
        use(daemon, seed)
        assert_signed(store, credentials, "us-east-1")

    use(node(AWS_SHARED_CREDENTIALS_FILE=str(tmp_path / ".aws/credentials"), HOME="/"), 3)
    assert_signed(store, Credentials("other", "other"), "us-east-1")
    use(node(**variables_of(TEMPORARY)), 4)
    assert_signed(store, TEMPORARY, "us-east-1")


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("[default]\naws_access_key_id = secret\n".encode("utf-16"), ":1: this is not UTF-8"),
        (b"[default]\raws_access_key_id = secret\r", ":1: lines must end with a line feed"),
        (b"[default]\naws_access_key_id = a secret\n", ":2: the value is too long, or has a"),
        (b"[default]\naws_secret_access_key = secret\n", "has only one of AWS_ACCESS_KEY_ID"),
    ],
    ids=["utf-16", "returns", "space", "half"],
)
def test_faulty_profile_is_named_and_fails_no_build(node, store, tmp_path, contents, expected):
    (tmp_path / "keys").write_bytes(contents)
    daemon = node(AWS_SHARED_CREDENTIALS_FILE=str(tmp_path / "keys"))
    assert use(daemon).cache == "MISS"
    assert expected in daemon.log
    assert "secret" not in daemon.log
    assert not store.requests


@pytest.mark.parametrize(
    ("url", "env", "expected"),
    [
        ("s3://b/p", {}, "https://b.s3.us-east-1.amazonaws.com/p"),
        ("s3://b.c", {"AWS_DEFAULT_REGION": "eu-west-1"}, "https://s3.eu-west-1.amazonaws.com/b.c"),
        ("s3://b/", {"AWS_REGION": "cn-north-1"}, "https://b.s3.cn-north-1.amazonaws.com.cn"),
        (
            "s3://b",
            {"AWS_ENDPOINT_URL": "http://x", "AWS_ENDPOINT_URL_S3": "http://y/"},
            "http://y/b",
        ),
    ],
)
def test_where_a_bucket_is(start_daemon, store, url, env, expected):
    """An idle daemon never connects; if it did, the proxy would keep it on this machine."""
    proxies = {"http_proxy": store.url, "https_proxy": store.url, "no_proxy": "", "NO_PROXY": ""}
    daemon = start_daemon("--shared-cache", url, env=env | proxies)
    assert f"the shared cache is at {expected}\n" in daemon.log


@pytest.mark.parametrize(
    ("url", "env", "expected"),
    [
        ("bucket/kiln", {}, "expected s3://BUCKET/PREFIX"),
        ("file:///etc", {}, "expected s3://BUCKET/PREFIX"),
        ("s3://", {}, "a bucket's name"),
        ("s3://key:secret@bucket", {}, "a bucket's name"),
        ("s3://bucket/a/../b", {}, "no . or .."),
        ("s3://bucket/" + "é" * 500, {}, "too long"),
        ("http://", {}, "malformed"),
        ("http://host:port", {}, "malformed"),
        ("http://host/?key=secret", {}, "no query"),
        ("https://farm:secret@host/", {}, "KILN_SHARED_CACHE_PASSWORD"),
        ("s3://b", {"AWS_SECRET_ACCESS_KEY": "secret"}, "only one of AWS_ACCESS_KEY_ID"),
        ("s3://b", {"AWS_SESSION_TOKEN": "secret\r\nHost: x"}, "AWS_SESSION_TOKEN in the env"),
        ("s3://b", {"AWS_REGION": "example.org/"}, "AWS_REGION needs"),
        ("s3://b", {"AWS_ENDPOINT_URL": "host:9000"}, "AWS_ENDPOINT_URL needs"),
        ("http://host", {"KILN_SHARED_CACHE_TOKEN": "secret\n"}, "KILN_SHARED_CACHE_TOKEN has"),
        ("http://host", {"KILN_SHARED_CACHE_PASSWORD": "secret"}, "needs KILN_SHARED_CACHE_USER"),
    ],
)
def test_faulty_settings_stop_the_start(build, tmp_path, url, env, expected):
    message = run_kilnd(build, tmp_path, "--check", "--shared-cache", url, env=env, status=2)
    assert expected in message
    assert "secret" not in message
