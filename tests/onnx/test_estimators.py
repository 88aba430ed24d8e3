"""The linear models and tree ensembles of ai.onnx.ml."""

import json
from collections import defaultdict

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, Input, N, compare, floats, run_on_cpu

MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
#: Few values, so that some equal a split.
SAMPLES = Input((N, 3), lambda rng, sizes: rng.choice(np.float32([-1, 0, 1, np.nan]), sizes))


def write(outputs, operator, **attributes):
    text = ", ".join(f"{name} = {json.dumps(value)}" for name, value in attributes.items())
    return f"{outputs} = ai.onnx.ml.{operator}<{text}>(x) "


def grow(votes, targets, low=-1.0):
    """The attributes of five random trees, of which the first is a lone leaf."""
    rng, columns = np.random.default_rng(0), defaultdict(list)

    def add(prefix, **row):
        for name, value in row.items():
            columns[f"{prefix}_{name}"].append(value)

    for tree in range(5):
        tests = 2 * tree
        for node in range(2 * tests + 1):
            add(
                "nodes",
                treeids=tree,
                nodeids=node,
                modes=MODES[rng.integers(6)] if node < tests else "LEAF",
                featureids=int(rng.integers(3)),
                values=float(rng.integers(-1, 2)),
                truenodeids=2 * node + 1 if node < tests else 0,
                falsenodeids=2 * node + 2 if node < tests else 0,
                missing_value_tracks_true=int(rng.integers(2)),
            )
            for target in targets if node >= tests else ():
                add(votes, treeids=tree, nodeids=node, ids=target, weights=rng.uniform(low, 0.2))
    return dict(columns)


def regress(name, **attributes):
    return write(name, "TreeEnsembleRegressor", **grow("target", [0, 2]) | attributes, n_targets=3)


def classify(name, labels, targets, low=-0.2, **attributes):
    forest = grow("class", targets, low) | attributes
    return write(f"{name}, {name}2", "TreeEnsembleClassifier", classlabels_int64s=labels, **forest)


LINEAR = {"coefficients": [1.0, -2.0, 0.5, 0.25, 1.0, -1.0], "intercepts": [0.5, -0.5]}

CASES = {
    "linear": Case(
        write("a", "LinearRegressor", targets=2, **LINEAR)
        + write(
            "b, c", "LinearClassifier", classlabels_ints=[7, 3], post_transform="LOGISTIC", **LINEAR
        ),
        x=floats(N, 3),
    ),
    "regressors": Case(
        regress("a", aggregate_function="AVERAGE", base_values=[1.0, 0.0, 3.0])
        + regress("b", aggregate_function="MAX", post_transform="SOFTMAX_ZERO"),
        x=SAMPLES,
    ),
    "classifiers": Case(
        classify("a", [5, 3, 9], [0, 1, 2], post_transform="SOFTMAX")
        + classify("b", [4, 2], [0], low=0.0)
        + classify("c", [0, 1], [0], post_transform="LOGISTIC", base_values=[0.1])
        + classify("d", [0, 1], [0]),
        x=SAMPLES,
    ),
}

test_values = compare(CASES)

COUNT = len(grow("target", [0])["nodes_modes"])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"nodes_featureids": [3] * COUNT}, "the features must be from 0 to 2"),
        ({"nodes_truenodeids": [99] * COUNT}, "tree 1 has no node 99"),
        ({"nodes_truenodeids": [int(x == 0) for x in grow("", [])["nodes_nodeids"]]}, "a cycle"),
        ({"nodes_values": [1.0]}, "'nodes_values' must have 45 members"),
        ({"post_transform": "CUBE"}, "the transform 'CUBE' is unknown"),
    ],
)
def test_errors(attributes, message):
    with pytest.raises(taper.Error, match=message):
        run_on_cpu(Case(regress("y", **attributes), x=SAMPLES))
