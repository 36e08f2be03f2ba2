"""Seeds in the languages that people type, which between them use all of each grammar."""

_HEADER = '<ir_version: 10, opset_import: ["": 18, "acme": 1]>\n'
_ACME = '<domain: "acme", opset_import: ["": 18, "acme": 1]>\n'

MODELS = [
    _HEADER
    + """"a graph" (float[n,3] x, float[3] bias = {0.5, -1, 2e-1}) => (float[n,3] y, float z)
    <float[3,3] w = {1, 2, 3, 4., 5.5, -6, 7E0, inf, 1e-3}, int64[1] axes = {-1}> {
        [first] "p/0" = MatMul (x, w)  # a comment
        high = Constant <value: tensor = float limit = {1.5}> ()
        c = Clip ("p/0", , high)
        y = acme.Leaky <slope: float = 2.0> (c)
        rows = ReduceSum (y, axes) <keepdims = 0>
        z = ReduceMax <keepdims: int = 0> (rows)
    }"""
    + _ACME
    + "Leaky <slope: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"
    + "\n%%Odim=n=1..4\n%%Otarget=x86-64-v3",
    _HEADER
    + """g (float[2] x, int64 n = {3}, bool go) => (float[2] y, float[?,2] all) {
        y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s)
                => (bool more, float[2] t, float[2] u) {
            more = Identity(c)
            t = If(c) <then_branch = p () => (float[2] a) { a = Neg(s) },
                       else_branch = q () => (float[2] e) { e = Abs(x) }>
            u = Identity(t)
        }>
    }""",
    _HEADER
    + 'g (float[2] x) => (float[2] y) <float[2] w = ["location": "w.bin"]> { y = Add(x, w) }',
    _HEADER
    + "g (float[?,?] x) => (float[?,?] y) { y = Softmax(x) }"
    + "\n%%Oshape=x=1..8x3\n%%Oemit=c\n%%Oname=net\n%%Otarget=x86-64-v4+vnni,generic",
]


MODELS += [
    f"{model}\n%%Otask=shapes,cost,control,cuts,memory,ranges,fusion" for model in MODELS[:2]
]

_CALL = (
    _HEADER
    + "g (float[n,6] a, float[6,4] b) => (float[] y) { y = acme.F <k = 2, axes = [0]> (a, b) }"
    + "\n%%L"
)
_SIGNATURE = 'F <k: int, axes: ints, eps: float = 1e-5, mode: string = "same"> (a, b) => (y)'
_BODIES = [
    """where { a: T[rows..., n]  b: T[n, m] else "b has {n} rows: {b}"  y: T[rows..., m]
        T in (float16, floating)  require m % k == 0 and len(axes) < rank(a) }
    { y[r..., j] = sum[i](a[r..., i] * b[i, j]) + eps }""",
    """where { @"ops.py":3 same_type(a, y)  b: ?[?, ...]  require mode in ("same", "valid") }
    { @"ops.py":4 t = Mul(a, a)  y = acme.G <amount: float = @eps> (t) }
    <domain: "acme", version: 1, fused: 1>
    G <amount: float> (x) => (y) { y[i...] = x[i...] > 0 ? sqrt(x[i...] + amount) : -inf }""",
    "where { reduce(a, y, axes, 1) } { y[i, j] = max[r](a[r, j]) - min[s < 4](b[j, s]) }",
    "where { a: T[p, q]  require h == q // k } { y[i, j < h] = a[i, k * j + 1] - a[i, k * j] }",
    "{ y[i, j < 9] = 1 <= j < 7 and not j == 3 ? a[i, j - 1] : float(j % k) / size(b, 1) }",
    """where { broadcast(a, a, y) }
    { m[i] = max[j](a[i, j])  e[i, j] = exp(a[i, j] - m[i])
      y[i, j] = e[i, j] / sum[l](e[i, l]) }""",
    "{ y[i, j < 6] = sum[l < j + 1](a[i, l] * prod[c < axes[0] + 2](b[(l - 3) % 6, c])) }",
]
_TASKS = ("task=resolve", "task=convert\n%%Oform=binary", "task=link")
LIBRARIES = [
    f"{_CALL}{_ACME}{_SIGNATURE}{body}\n%%O{options}"
    for index, body in enumerate(_BODIES)
    for options in ("dim=n=2..5", _TASKS[index % len(_TASKS)])
]

BACKEND_MODEL = (
    _HEADER
    + """g (float[1,2,4,4] x) => (float[] y)
    <float[2,2,1,1] w = {1, 2, 3, 4}, int64[8] pads = {0, 0, 1, 1, 0, 0, 0, 0},
     float[2,2] d = {1, 2, 3, 4}> {
        p = Pad(x, pads)  c = Conv(p, w)  r = Relu(c)  s = Sin(r)  t = Add(r, s)
        m = GlobalAveragePool(t)  f = Flatten(m)  y = Gemm(f, d)
    }
%%B"""
)
BACKEND = """kiln_backend 1 name npu layout NHWC merge yes constants passed
require type(tensors) in (float, int8) and fixed(tensors) else "no"
pattern a { p: Pad? c: Conv r: Relu | Clip? layout c.input[1] (3, 2, 1, 0)
    require values(p.input[1])[-1] >= 0 or not present(p.output)
    require c.strides == [1, 1] and shape(c.output)[1] % 2 == 0 and c.auto_pad != "VALID" }
pattern b { s: Add | "acme::F" require not constant(s.other) and elements(s.input) <= 64 }
pattern q { s: quantized Gemm require s.alpha < 1.5 and rank(s.input[0]) > 1 }
region needs a | b region never_starts_with b
"""

SETTINGS = [
    """# A configuration
    listen = 127.0.0.1:7000
    listen = unix:/run/kiln.sock
    metrics-listen = [::1]:0
    cache-dir = cache
    cache-size = 10G
    workers = 4
    cc = clang
    sandbox = auto
    max-compile-time = 30m
    allow-unauthenticated = false
    """,
    f"""# Tokens
    builder vision compile token:0123456789abcdef
    viewer vision read sha256:{"5a" * 32}
    operator * admin certificate:build farm
    """,
]

# A shared cache's URL, and then its endpoint and its region.
LOCATIONS = [
    "s3://builds/kiln",
    "s3://my.builds/a b//caf\u00e9/\n\ncn-north-1",
    "S3://builds\nhttp://127.0.0.1:8333/base/\neu-west-1",
    f"s3://builds/{'%' * 420}\nhttps://store.example/{'x' * 420}",
    "https://cache.example:8443/kiln/%41/",
    "http://[::1]:80",
]

CREDENTIALS = [
    "[default]\naws_access_key_id = KEY\naws_secret_access_key = a/b+c\n",
    "\ufeff# A comment\r\n[other]\r\naws_access_key_id=NO\r\n[ default ]\r\nregion = eu-west-1\r\n"
    f"AWS_ACCESS_KEY_ID: KEY\r\nAWS_SECRET_ACCESS_KEY={'s' * 250}\r\naws_session_token = t0==",
]
