"""torch-mlir's interface to its ONNX importer.

info = ModelInfo(onnx.load("model.onnx"))
module = info.create_module()
NodeImporter.define_function(info.main_graph, module.operation).import_all()
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from onnx import GraphProto, ModelProto, NodeProto

from taper import _compiler, ir
from taper.errors import Error, UnsupportedError
from taper.onnx.files import read_model
from taper.onnx.graph import TextOptions, import_typed

OnnxImportError = Error


@dataclass
class Config:
    """The lists say which operators become their function bodies. None allows all."""

    elide_initialized_inputs: bool = True
    function_expansion_allowlists_by_domain: dict[str, set[str]] | None = field(
        default_factory=lambda: {"": {"MeanVarianceNormalization"}}
    )
    function_expansion_denylists_by_domain: dict[str, set[str]] = field(
        default_factory=lambda: {"": {"CastLike", "Range"}}
    )

    def expands(self, node: NodeProto) -> bool:
        allowed = self.function_expansion_allowlists_by_domain
        if node.op_type in self.function_expansion_denylists_by_domain.get(node.domain, ()):
            return False
        return allowed is None or node.op_type in allowed.get(node.domain, ())


class _Root(ir.Operation):
    """The op of a module that is yet to be imported. Callers keep it, and print it afterwards."""

    def __init__(self, module: ir.Module) -> None:
        self.module, self.context = module, module.context

    @property
    def _native(self) -> _compiler.Operation:  # type: ignore[override]
        return _compiler.Operation.of(self.module._native)


class _Module(ir.Module):
    @property
    def operation(self) -> ir.Operation:
        return _Root(self)


class ModelInfo:
    def __init__(self, model_proto: ModelProto, *, config: Config | None = None) -> None:
        self.model_proto, self.config = model_proto, config or Config()
        self.main_graph = GraphInfo(self, model_proto.graph)

    def create_module(self, context: ir.Context | None = None) -> ir.Module:
        return _Module.parse("module {}", context)


@dataclass(frozen=True)
class GraphInfo:
    model_info: ModelInfo
    graph_proto: GraphProto


class NodeImporter:
    def __init__(self, graph_info: GraphInfo, module: ir.Module) -> None:
        self._info, self._module = graph_info.model_info, module

    @classmethod
    def define_function(cls, graph_info: GraphInfo, module_op: ir.Operation | ir.Module) -> Self:
        root = module_op.operation
        if not isinstance(root, _Root) or root.module.body.operations:
            raise Error("define_function needs an empty module from ModelInfo.create_module")
        return cls(graph_info, root.module)

    def import_all(self) -> None:
        config = self._info.config
        if not config.elide_initialized_inputs:
            raise UnsupportedError("unsupported elide_initialized_inputs=False")
        options = TextOptions(propagates=True, expands=config.expands)
        self._module._native = import_typed(read_model(self._info.model_proto), options)
