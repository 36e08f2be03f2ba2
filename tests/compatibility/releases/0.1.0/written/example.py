"""Writes model.onnx, an input, and the output as NumPy computes it."""

import numpy as np
import onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 18, "acme": 2]>
    example (float[batch, 4] x) => (float[batch, 4] y)
    <float[4] gamma = {1, 0.5, -2, 3}, float[2] taps = {1, -0.5}, int32[4] ids = {3, 0, 6, 1}>
    {
        product = MatMul(x, w)
        active = Relu(product)
        normal = acme.LayerNorm <epsilon = 0.25> (active, gamma)
        filtered = acme.CausalFilter(normal, taps)
        picked = acme.Pick <mode = "negated"> (filtered, ids)
        y = acme.Excess(picked)
    }""")
w = (np.arange(16, dtype=np.float32) % 5 - 2).reshape(4, 4)
model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
onnx.save(model, "model.onnx")

x = (np.arange(12, dtype=np.float32) % 7 / 2 - 1).reshape(3, 4)
active = np.maximum(x @ w, 0)
centered = active - active.mean(1, keepdims=True)
normal = centered / np.sqrt((centered**2).mean(1, keepdims=True) + 0.25) * [1, 0.5, -2, 3]
filtered = normal - 0.5 * np.pad(normal, [(0, 0), (1, 0)])[:, :4]
picked = -filtered[:, [3, 0, 2, 1]]
y = np.tanh(picked - picked.max(1, keepdims=True) / 2) + np.cumsum(abs(picked), 1)
np.save("x.npy", x)
np.save("y.npy", y.astype(np.float32))
