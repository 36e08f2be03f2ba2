"""The operators of classical machine learning agree with ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness.models import normal
from harness.reference import assert_close, run_onnxruntime

FEATURES = 6
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def model_of(operators, x, opset=3):
    """One node for each (type, attributes), all reading `x`, whose first axis is free."""
    nodes = []
    for index, (kind, attributes) in enumerate(operators):
        outputs = [f"label{index}"] * kind.endswith("Classifier") + [f"y{index}"]
        domain = "" if kind == "TfIdfVectorizer" else "ai.onnx.ml"
        inputs = {"ArrayFeatureExtractor": ["x", "picks"], "FeatureVectorizer": ["x", "x"]}
        nodes.append(
            helper.make_node(kind, inputs.get(kind, ["x"]), outputs, domain=domain, **attributes)
        )
    dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("x", dtype, ["n", *x.shape[1:]])],
        [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output],
        [numpy_helper.from_array(np.array([4, 0, 4]), "picks")],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", opset)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def verify(kiln, operators, x, opset=3):
    model = model_of(operators, x, opset)
    artifact = kiln.compile(model, "--dim", f"n=1..{len(x)}")
    for rows in (x, x[:1]):
        kiln.check(artifact, model, {"x": rows})


def floats(*shape, seed=0):
    return normal(*shape, seed=seed).ravel().tolist()


def samples(dtype=np.float32):
    """Halves, so that many equal a split."""
    x = np.round(2 * normal(40, FEATURES)) / 2
    if np.dtype(dtype).kind == "f":
        x[3::5, ::2] = np.nan
    return x.astype(dtype)


def forest(prefix, targets, trees=4, depth=3, weigh=lambda weights: weights):
    """Complete trees, each of whose leaves votes for all the targets."""
    generator = np.random.default_rng(len(targets))
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= size // 2
    votes = np.repeat(np.flatnonzero(is_leaf), len(targets))
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", generator.choice(MODES, node.size)),
        "nodes_featureids": generator.integers(0, FEATURES, node.size),
        "nodes_values": generator.integers(-2, 3, node.size) / 2,
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "nodes_missing_value_tracks_true": generator.integers(0, 2, node.size),
        f"{prefix}_treeids": tree[votes],
        f"{prefix}_nodeids": node[votes],
        f"{prefix}_ids": np.resize(targets, votes.size),
        f"{prefix}_weights": weigh(generator.uniform(-1, 1, votes.size) / trees),
    }
    return {name: values.tolist() for name, values in columns.items()}


def tree_regressor(targets=1, trees=4, depth=3, **attributes):
    tables = forest("target", range(targets), trees, depth)
    return "TreeEnsembleRegressor", {**tables, "n_targets": targets, **attributes}


def tree_classifier(targets, labels, weigh=lambda weights: weights, **attributes):
    tables = forest("class", targets, weigh=weigh)
    return "TreeEnsembleClassifier", {**tables, "classlabels_int64s": labels, **attributes}


def test_tree_regressors(kiln):
    bases = floats(3)
    operators = [
        tree_regressor(3, aggregate_function=aggregate, post_transform=transform, base_values=bases)
        for aggregate, transform in zip(["SUM", "AVERAGE", "MIN", "MAX"], TRANSFORMS, strict=True)
    ]
    operators += [
        tree_regressor(base_values=[0.8], aggregate_function="AVERAGE", post_transform="PROBIT"),
        tree_regressor(post_transform="LOGISTIC"),
    ]
    verify(kiln, operators, samples())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_tree_classifier_on_each_type(kiln, dtype):
    operator = tree_classifier(
        [0, 1, 2], [7, -1, 3], base_values=floats(3), post_transform="SOFTMAX"
    )
    verify(kiln, [operator], samples(dtype))


def test_tree_classifiers_with_one_score_for_two_classes(kiln):
    operators = [
        tree_classifier([0], [4, 9], abs),
        tree_classifier([0], [4, 9], abs, post_transform="LOGISTIC"),
        tree_classifier([0], [4, 9]),
        tree_classifier([0], [4, 9], post_transform="SOFTMAX"),
        tree_classifier([0], [4, 9], post_transform="LOGISTIC", base_values=[0.1]),
        tree_classifier([0], [4, 9], post_transform="LOGISTIC", base_values=[0.1, 0.2]),
        tree_classifier([1], [4, 9], post_transform="LOGISTIC"),
    ]
    verify(kiln, operators, samples())


def test_a_large_forest(kiln):
    verify(kiln, [tree_regressor(trees=100, depth=8)], samples())


def indexed_tree(**changes):
    def tensor(values, dtype=np.float64):
        return numpy_helper.from_array(np.array(values, dtype))

    return "TreeEnsemble", {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_modes": tensor([0, 6, 6], np.uint8),
        "nodes_featureids": [0, 1, 5],
        "nodes_splits": tensor([0.5, 0, 0]),
        "membership_values": tensor([2, -1, np.nan, 0, 1, np.nan]),
        "nodes_trueleafs": [0, 1, 1],
        "nodes_truenodeids": [1, 0, 3],
        "nodes_falseleafs": [1, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": tensor([1, 2, 4, 8, 16]),
        **changes,
    }


def test_tree_ensemble_with_sets(kiln):
    # ONNX Runtime 1.24 reads post_transform 1 as LOGISTIC, where the standard says SOFTMAX.
    operators = [indexed_tree(), indexed_tree(aggregate_function=0, post_transform=3)]
    verify(kiln, operators, np.round(samples(np.float64)), opset=5)


def test_published_forest(corpus, kiln):
    path = corpus / "models" / "sk_trees.onnx"
    kiln.verify(path, "--shape", "input=64x20", inputs={"input": normal(64, 20)}, emit="c")


def linear(kind, count, **attributes):
    tables = {"coefficients": floats(count, FEATURES), "intercepts": floats(count)}
    return kind, tables | attributes


def test_linear_models(kiln):
    operators = [
        linear("LinearClassifier", 3, classlabels_ints=[5, 2, 8], post_transform="SOFTMAX"),
        linear("LinearClassifier", 2, classlabels_ints=[5, 2], post_transform="LOGISTIC"),
        linear("LinearClassifier", 1, classlabels_ints=[5, 2]),
        linear("LinearClassifier", 1, classlabels_ints=[5, 2], post_transform="LOGISTIC"),
        linear("LinearRegressor", 1, post_transform="LOGISTIC"),
        linear("LinearRegressor", 2, targets=2, post_transform="SOFTMAX_ZERO"),
    ]
    verify(kiln, operators, normal(33, FEATURES))


def machine(kernel, vectors):
    return {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
        "support_vectors": floats(vectors, FEATURES),
    }


def svm_classifier(kernel, counts, has_chances=False, **attributes):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    if has_chances:
        attributes |= {"prob_a": floats(pairs, seed=1), "prob_b": floats(pairs, seed=2)}
    return "SVMClassifier", machine(kernel, vectors) | {
        "vectors_per_class": counts,
        "coefficients": floats(classes - 1, vectors),
        "rho": [value / 4 for value in floats(pairs)],
        "classlabels_ints": list(range(10, 10 + classes)),
        **attributes,
    }


def test_support_vector_machines(kiln):
    regressor = {"coefficients": floats(5), "rho": [0.1], "n_supports": 5}
    plain = {"coefficients": floats(FEATURES), "rho": [0.1], "kernel_params": [0.0] * 3}
    operators = [
        svm_classifier("RBF", [3, 2, 4, 1], has_chances=True),
        svm_classifier("POLY", [3, 2, 4, 1]),
        svm_classifier("SIGMOID", [3, 2], has_chances=True),
        svm_classifier("LINEAR", [3, 2]),
        svm_classifier("LINEAR", [3, 2], post_transform="LOGISTIC"),
        ("SVMRegressor", machine("RBF", 5) | regressor | {"post_transform": "LOGISTIC"}),
        ("SVMRegressor", plain | {"one_class": 1}),
    ]
    verify(kiln, operators, normal(33, FEATURES))


def test_preparing_floats(kiln):
    operators = [
        ("Imputer", {"imputed_value_floats": floats(FEATURES), "replaced_value_float": np.nan}),
        ("Scaler", {"offset": floats(FEATURES), "scale": floats(FEATURES, seed=1)}),
        ("ArrayFeatureExtractor", {}),
        ("FeatureVectorizer", {"inputdimensions": [4, 8]}),
        ("LabelEncoder", {"keys_floats": [0.5, np.nan, -1.0], "values_int64s": [3, 4, 5]}),
    ]
    verify(kiln, operators, samples(), opset=4)
    x = normal(9, FEATURES)
    x[1], x[2] = 0, -abs(x[2])
    operators = [("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")]
    verify(kiln, [*operators, ("Binarizer", {"threshold": 0.3})], x)


def test_preparing_integers(kiln):
    pool = {
        "pool_int64s": [1, -1, 0, 0, 1, 0, -1, 0, 0, 0, 0],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [5, 0, 1, 3, 2, 4],
        "weights": floats(6),
        "max_gram_length": 3,
        "max_skip_count": 2,
    }
    operators = [
        ("Imputer", {"imputed_value_int64s": [9], "replaced_value_int64": -1}),
        ("Scaler", {"offset": [0.5], "scale": [3.0]}),
        ("OneHotEncoder", {"cats_int64s": [1, -1, 0]}),
        (
            "LabelEncoder",
            {"keys_int64s": [1, 0], "values_floats": [0.5, 2.0], "default_float": 7.0},
        ),
        ("TfIdfVectorizer", pool | {"mode": "TFIDF", "min_gram_length": 1}),
        ("TfIdfVectorizer", pool | {"mode": "IDF", "min_gram_length": 2}),
    ]
    verify(kiln, operators, samples(np.int64))


def test_zip_map_gives_its_scores(kiln):
    inputs = {"x": normal(4, FEATURES)}
    model = model_of([linear("LinearClassifier", 3, classlabels_ints=[5, 2, 8])], inputs["x"])
    expected = run_onnxruntime(model, inputs)
    model.graph.node.append(
        helper.make_node("ZipMap", ["y0"], ["z"], domain="ai.onnx.ml", classlabels_int64s=[5, 2, 8])
    )
    score = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(
        helper.make_map_type_proto(onnx.TensorProto.INT64, score)
    )
    model.graph.output[1].CopyFrom(helper.make_value_info("z", maps))
    assert_close(kiln.run(kiln.compile(model, "--dim", "n=4"), inputs), expected)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (tree_regressor(trees=1, depth=1, nodes_truenodeids=[0, 0, 0]), "cycle"),
        (tree_regressor(trees=1, depth=1, nodes_truenodeids=[8, 0, 0]), "has no node 8"),
        (tree_regressor(trees=1, depth=1, nodes_featureids=[6, 0, 0]), "read 7 features"),
        (tree_regressor(trees=1, depth=1, target_ids=[0, 1]), "target 1"),
        (tree_regressor(trees=1, depth=1, nodes_treeids=[0]), "has 1 entries, but needs 3"),
        (indexed_tree(nodes_truenodeids=[0, 0, 3]), "cycle"),
        (indexed_tree(nodes_falsenodeids=[5, 1, 4]), "leaf 5"),
        (linear("LinearClassifier", 2, classlabels_strings=["no", "yes"]), "holds strings"),
        (linear("LinearRegressor", 2, targets=3), "needs 3 rows of 6"),
        (svm_classifier("RBF", [3, 2], vectors_per_class=[3, 9]), "support_vectors"),
    ],
)
def test_refusals(kiln, operator, message):
    opset = 5 if operator[0] == "TreeEnsemble" else 1
    assert message in kiln.refusal(model_of([operator], samples(), opset), "--dim", "n=2")


def test_routines_as_c_source_folded_and_without_rows(kiln):
    grams = {
        "pool_int64s": [0, 1, 0],
        "ngram_counts": [0, 1],
        "ngram_indexes": [1, 0],
        "mode": "TF",
    }
    grams |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1}
    operators = [
        tree_classifier([0, 1, 2], [7, -1, 3]),
        svm_classifier("RBF", [3, 2, 4], has_chances=True),
    ]
    inputs = {"x": samples(np.int64)}
    model = model_of([*operators, ("TfIdfVectorizer", grams)], inputs["x"])
    expected = run_onnxruntime(model, inputs)
    source = kiln.compile(model, "--dim", "n=0..40", emit="c")
    assert_close(kiln.run(source, inputs), expected)
    assert_close(kiln.run(source, {"x": inputs["x"][:0]}), [y[:0] for y in expected])
    folded = kiln.compile(model, "--bind", f"x={kiln.save_inputs(inputs)[0]}")
    assert_close(kiln.run(folded, {}), expected)
