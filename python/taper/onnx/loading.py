"""Takes the data out of a model's tensors, wherever in the model they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto

from taper.errors import Error
from taper.onnx import tensors
from taper.onnx.messages import naming
from taper.onnx.order import Body, get_graphs
from taper.onnx.spelling import as_text

Read = Callable[[TensorProto], NDArray[Any]]

#: A tensor of up to this many elements stays in the proto, where shape inference can read it.
_MOST_KEPT = 256
_TENSOR_KINDS = (AttributeProto.TENSOR, AttributeProto.TENSORS, AttributeProto.SPARSE_TENSOR)


def load_tensors(model: ModelProto, read: Read) -> dict[str, NDArray[Any]]:
    """Makes every tensor dense, and gives the arrays that the large ones then refer to."""
    loader = _Loader(read)
    loader.load_model(model)
    return loader.arrays


def get_array(tensor: TensorProto, arrays: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    if tensor.data_location == TensorProto.EXTERNAL:
        return arrays[tensor.external_data[0].value]
    return tensors.decode(tensor)


class _Loader:
    def __init__(self, read: Read) -> None:
        self._read = read
        self.arrays: dict[str, NDArray[Any]] = {}

    def load_model(self, model: ModelProto) -> None:
        self._load_graph(model.graph)
        for function in model.functions:
            for attribute in function.attribute_proto:
                self._load_attribute(attribute, f"the function '{function.name}'")
            self._load_nodes(function)

    def _load_graph(self, graph: GraphProto) -> None:
        for tensor in graph.initializer:
            with naming(f"the initializer '{tensor.name}'"):
                self._load(tensor)
        for sparse in graph.sparse_initializer:
            with naming(f"the initializer '{sparse.values.name}'"):
                self._load_sparse(sparse, graph.initializer.add(name=sparse.values.name))
        graph.ClearField("sparse_initializer")
        self._drop_repeats(graph)
        self._load_nodes(graph)

    def _drop_repeats(self, graph: GraphProto) -> None:
        """Tools that merge graphs repeat an initializer."""
        seen: dict[str, TensorProto] = {}
        for index, tensor in reversed(list(enumerate(graph.initializer))):
            if (other := seen.setdefault(tensor.name, tensor)) is tensor:
                continue
            is_same = (tensor.data_type, tensor.dims) == (other.data_type, other.dims) and (
                not tensors.is_numeric(tensor)
                or len({get_array(each, self.arrays).tobytes() for each in (tensor, other)}) == 1
            )
            # Nothing can read a value without a name.
            if tensor.name and not is_same:
                raise Error(f"the value '{tensor.name}' is defined twice, by unequal initializers")
            del graph.initializer[index]

    def _load_nodes(self, body: Body) -> None:
        for node in body.node:
            for attribute in node.attribute:
                self._load_attribute(attribute, node.name)

    def _load_attribute(self, attribute: AttributeProto, owner: str) -> None:
        for graph in get_graphs([attribute]):
            self._load_graph(graph)
        kind = attribute.type
        if attribute.ref_attr_name or kind not in _TENSOR_KINDS:
            return
        with naming(f"the attribute '{attribute.name}' of {owner}"):
            if kind == AttributeProto.SPARSE_TENSOR:
                self._load_sparse(attribute.sparse_tensor, attribute.t)
                attribute.type = AttributeProto.TENSOR
                attribute.ClearField("sparse_tensor")
            else:
                for tensor in [attribute.t] if kind == AttributeProto.TENSOR else attribute.tensors:
                    self._load(tensor)

    def _load(self, tensor: TensorProto) -> None:
        # Any other type is refused where it is used.
        if tensors.is_numeric(tensor):
            self._store(self._read(tensor), tensor)
        tensor.ClearField("doc_string")

    def _load_sparse(self, sparse: SparseTensorProto, dense: TensorProto) -> None:
        dense.data_type = sparse.values.data_type
        if not tensors.is_numeric(dense):
            return
        values, indices = self._read(sparse.values), np.zeros(0, np.int64)
        if sparse.HasField("indices") and tensors.is_numeric(sparse.indices):
            indices = self._read(sparse.indices)
        self._store(tensors.densify(values, indices, sparse.dims), dense)

    def _store(self, array: NDArray[Any], tensor: TensorProto) -> None:
        name, element = as_text(tensor.name), tensor.data_type
        if array.size <= _MOST_KEPT:
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, name))
            return
        tensor.CopyFrom(TensorProto(name=name, data_type=element, dims=array.shape))
        # ONNX's own mark of data that is in memory.
        location = f"#{len(self.arrays)}"
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
        self.arrays[location] = array
