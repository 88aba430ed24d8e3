"""Operators that prepare features for classical machine learning."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, N, compare, floats, given, ints, run_on_cpu

GRAMS = """
    pool_int64s = [0, 2, 0, 1, 1, 1, 2, 0, 1], ngram_counts = [0, 2, 6],
    ngram_indexes = [4, 0, 2, 1, 3], weights = [0.5, 1.5, 2.5, 3.5, 4.5]
    """

CASES = {
    "numbers": Case(
        """
        a = ai.onnx.ml.Scaler<offset = [1.0, 2.0, 3.0], scale = [0.5, 2.0, 4.0]>(x)
        b = ai.onnx.ml.Normalizer<norm = "MAX">(x)  c = ai.onnx.ml.Normalizer<norm = "L1">(n)
        d = ai.onnx.ml.Normalizer<norm = "L2">(zeros)  e = ai.onnx.ml.Binarizer<threshold = 0.5>(x)
        f = ai.onnx.ml.ArrayFeatureExtractor(x, index)
        g = ai.onnx.ml.ArrayFeatureExtractor(zeros, index)
        h = ai.onnx.ml.OneHotEncoder<cats_int64s = [2, -1, 0]>(n)
        i = ai.onnx.ml.Imputer<imputed_value_int64s = [7, 8, 9], replaced_value_int64 = 1>(n)
        j = ai.onnx.ml.Imputer<imputed_value_floats = [7.0], replaced_value_float = nan>(holes)
        """,
        x=floats(N, 3),
        n=ints(N, 3, low=-1, high=3),
        zeros=given([0.0] * 3),
        holes=given([[1.0, np.nan]]),
        index=[[2], [0]],
    ),
    "n-grams": Case(
        f"""
        a = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1, max_gram_length = 3,
                            max_skip_count = 2, {GRAMS}>(x)
        b = TfIdfVectorizer<mode = "IDF", min_gram_length = 2, max_gram_length = 2,
                            max_skip_count = 0, {GRAMS}>(x)
        """,
        x=ints(4, N, low=0, high=3),
    ),
}

test_values = compare(CASES)


def test_labels_match_nan_and_the_last_key():
    body = """
        y = ai.onnx.ml.LabelEncoder<keys_floats = [1.0, nan, 1.0], values_int64s = [5, 6, 7]>(x)
        """
    model = Case(body, x=floats(3)).make_model()
    model.opset_import[1].version = 4
    (y,) = taper.compile(model).call_flat([np.float32([1, np.nan, 2])], tensors=False)
    assert y.tolist() == [7, 6, -1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = ai.onnx.ml.ArrayFeatureExtractor(n, n)", "index 2 is out of range for 2 features"),
        ("y = ai.onnx.ml.Scaler<scale = [1.0, 2.0, 3.0]>(n)", "3 values for 2 features"),
        ("y = ai.onnx.ml.OneHotEncoder<cats_int64s = [0], zeros = 0>(n)", "2 is not a category"),
        ('y = ai.onnx.ml.OneHotEncoder<cats_strings = ["a"]>(n)', "the strings in"),
    ],
)
def test_errors(body, message):
    with pytest.raises(taper.Error, match=message):
        run_on_cpu(Case(body, n=given([0, 2])))
