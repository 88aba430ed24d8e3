"""`import taper as torch_mlir`."""

import copy
import importlib
import io
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import taper as torch_mlir
from taper import fx, ir
from taper.compiler_utils import (
    OutputType,
    TorchMlirCompilerError,
    run_pipeline_with_repro_report,
)
from tests import stablehlo_runner

TO_LINALG = "builtin.module(torch-backend-to-linalg-on-tensors-backend-pipeline)"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x, scale=1.0):
        return torch.lerp(self.linear(x), x[:, :3], x[:, 1:]) * scale


@pytest.fixture
def model():
    return Model().eval().requires_grad_(False)


@pytest.fixture
def x():
    return torch.randn(2, 4)


@pytest.fixture(autouse=True)
def _reproducers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


class TestExportAndImport:
    @pytest.mark.parametrize(
        ("output_type", "op"),
        [
            (OutputType.RAW, "torch.aten.lerp.Tensor"),
            ("torch", "torch.aten.mul"),
            ("Linalg-on-tensors", "linalg.matmul"),
            (OutputType.TOSA, "tosa.matmul"),
        ],
    )
    def test_output_types(self, model, x, output_type, op):
        module = torch_mlir.fx.export_and_import(model, x, output_type=output_type, func_name="f")
        assert op in str(module) and "func.func @f(" in str(module)
        assert ("aten.lerp" in str(module)) == (output_type is OutputType.RAW)
        torch.testing.assert_close(torch_mlir.compile(module)(x), model(x))

    def test_xla_runs_the_stablehlo(self, model, x):
        module = fx.export_and_import(model, x, output_type="stablehlo")
        assert "dense_resource" in module.operation.get_asm(large_elements_limit=2)
        torch.testing.assert_close(stablehlo_runner.run(module.operation.get_asm(), x), [model(x)])

    def test_output_type_by_name(self):
        assert OutputType.get("linalg_on-TENSORS") is fx.OutputType.LINALG_ON_TENSORS
        for wrong in ("mhlo", None):
            with pytest.raises(ValueError, match="STABLEHLO"):
                OutputType.get(wrong)

    @pytest.mark.parametrize("strict", [False, True])
    def test_other_keywords_go_to_the_model(self, model, x, strict):
        module = fx.export_and_import(model, x, scale=3.0, strict=strict)
        torch.testing.assert_close(torch_mlir.compile(module)(x, scale=3.0), model(x, 3.0))

    def test_strict_traces_with_dynamo(self, x):
        def f(x):
            torch._dynamo.graph_break()
            return x + 1

        assert "torch.aten.add" in str(fx.export_and_import(f, x))
        with pytest.raises(torch_mlir.Error, match="graph_break"):
            fx.export_and_import(f, x, strict=True)

    def test_exported_program_and_decompositions(self, model, x):
        program = torch.export.export(model, (x,))
        table = {torch.ops.aten.lerp.Tensor: lambda a, b, w: a + w * (b - a)}
        assert "aten.lerp" in str(fx.export_and_import(program, decomposition_table={}))
        module = fx.export_and_import(program, decomposition_table=table)
        assert "aten.lerp" not in str(module)
        torch.testing.assert_close(torch_mlir.compile(module)(x), model(x))

    @pytest.mark.filterwarnings("ignore:unlike torch-mlir")
    def test_backend_legal_ops(self, model, x):
        options = {"backend_legal_ops": ["aten.lerp.Tensor"]}
        assert "torch.aten.lerp" in str(
            fx.export_and_import(model, x, output_type="torch", **options)
        )
        linalg = fx.export_and_import(model, x, output_type="linalg-on-tensors", **options)
        assert "call @aten.lerp.Tensor(" in str(linalg)

    @pytest.mark.parametrize("binds", [False, True])
    def test_symbolic_shapes(self, x, binds):
        def f(x):
            return x.reshape(x.shape[0] * 2, 2) + x.shape[0]

        module = fx.export_and_import(
            f, x, dynamic_shapes=({0: Dim("n")},), import_symbolic_shape_expressions=binds
        )
        assert ("bind_symbolic_shape" in str(module)) == ("symbolic_int" in str(module)) == binds
        other = torch.randn(5, 4)
        torch.testing.assert_close(torch_mlir.compile(module)(other), f(other))

    def test_printing(self, model, x, capsys):
        def printed(**options):
            fx.export_and_import(model, x, output_type="linalg-on-tensors", **options)
            return capsys.readouterr()

        assert printed() == ("", "")
        assert "torch.ops.aten.lerp" in printed(enable_graph_printing=True).out
        assert "IR Dump After convert-core-to-linalg" in printed(enable_ir_printing=True).err
        verbose = printed(verbose=True).out
        assert "torch.aten.lerp" in verbose and "linalg.matmul" in verbose

    @pytest.mark.parametrize("option", [{"hooks": object()}, {"fx_importer": object()}])
    def test_what_cannot_be_honoured_raises(self, model, x, option):
        with pytest.raises(torch_mlir.UnsupportedError, match=next(iter(option))):
            fx.export_and_import(model, x, **option)

    def test_mutation(self, x):
        assert "taper.updates" in str(fx.export_and_import(lambda x: x.add_(1), x))
        assert "aten.add" in str(
            fx.export_and_import(lambda x: x + 1, x, experimental_support_mutation=True)
        )
        with pytest.raises(torch_mlir.UnsupportedError, match="experimental_support_mutation"):
            fx.export_and_import(
                lambda x: x.add_(1), x, experimental_support_mutation=True, output_type="tosa"
            )

    @pytest.mark.parametrize("output_type", ["raw", "torch"])
    def test_written_inputs_become_mutable(self, output_type):
        def step(x, total):
            return x * total.add_(x)

        x, total = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 5.0])
        module = fx.export_and_import(
            step, x, total, output_type=output_type, experimental_support_mutation=True
        )
        assert "%arg1: !torch.tensor<[2],f32>" in str(module)
        assert "overwrites %arg1" in str(module) and "taper.updates" not in str(module)
        expected_total = total.clone()
        expected = step(x, expected_total)
        torch.testing.assert_close(torch_mlir.compile(module)(x, total), expected)
        torch.testing.assert_close(total, expected_total)

    @pytest.mark.parametrize("output_type", OutputType)
    def test_infinities_become_finite(self, output_type):
        def mask(x):
            filled = x.masked_fill(x < 0, -torch.inf)
            return filled, filled == -torch.inf, x.isinf(), x[:2].norm(torch.inf)

        x = torch.tensor([-3.0, 2.0, torch.inf])
        module = fx.export_and_import(mask, x, output_type=output_type, allow_non_finites=False)
        is_xla = output_type is OutputType.STABLEHLO
        run = stablehlo_runner.load(module) if is_xla else torch_mlir.compile(module)
        expected = [x.masked_fill(x < 0, torch.finfo().min), *mask(x)[1:]]
        torch.testing.assert_close(list(run(x)), expected)
        assert "0xFF800000" not in str(module) and "0x7F800000" not in str(module)

    def test_a_masked_row_stays_zero_without_infinities(self):
        def attend(q, mask):
            return nn.functional.scaled_dot_product_attention(q, q, q, mask)

        inputs = torch.randn(1, 2, 2), torch.tensor([[True, False], [False, False]])
        module = fx.export_and_import(
            attend, *inputs, output_type="linalg-on-tensors", allow_non_finites=False
        )
        torch.testing.assert_close(torch_mlir.compile(module)(*inputs), attend(*inputs))

    @pytest.mark.parametrize("output_type", ["torch", "linalg-on-tensors"])
    @pytest.mark.filterwarnings("ignore:unlike torch-mlir")
    def test_a_legal_op_that_matches_nothing_warns(self, model, x, output_type):
        with pytest.warns(
            UserWarning, match=r"nothing is kept for aten.addmm, .* aten.lerp.Tensor"
        ):
            fx.export_and_import(
                model, x, output_type=output_type, backend_legal_ops=["aten.addmm", "aten.lerp"]
            )

    @pytest.mark.parametrize(
        "option", [{"backend_legal_ops": ["aten.lerp"]}, {"enable_ir_printing": True}]
    )
    def test_what_raw_output_ignores_warns(self, model, x, option):
        with pytest.warns(UserWarning, match=f"{next(iter(option))} has no effect on RAW"):
            fx.export_and_import(model, x, **option)

    def test_misspelt_keyword_with_an_exported_program(self, model, x):
        program = torch.export.export(model, (x,), {"scale": 2.0})
        with pytest.warns(UserWarning, match="example arguments have no effect"):
            assert "aten.linear" in str(fx.export_and_import(program, x, scale=2.0))
        with pytest.raises(torch_mlir.Error, match="outputtype= is no keyword"):
            fx.export_and_import(program, outputtype="tosa")

    def test_legal_ops_that_become_calls_warn(self, model, x):
        with pytest.warns(UserWarning, match="calls that its consumer must implement"):
            fx.export_and_import(model, x, output_type="tosa", backend_legal_ops=["aten.lerp"])

    def test_old_calls_point_to_new_ones(self, model, x):
        with pytest.raises(torch_mlir.Error, match="export_and_import"):
            torch_mlir.compile(model, x, output_type="tosa")
        with pytest.raises(ImportError, match="export_and_import"):
            torch_mlir.torchscript.compile(model, x)
        with pytest.raises(ImportError, match="decomposition_table"):
            importlib.import_module("taper.extras.fx_decomp_util")
        module = torch_mlir.compiler_utils.lower_mlir_module(
            False, "tosa", fx.export_and_import(model, x)
        )
        torch.testing.assert_close(torch_mlir.compile(module)(x), model(x))

    def test_walk_and_block_arguments(self):
        module = fx.export_and_import(lambda x: x.tanh(), torch.ones(2))
        [argument] = module.body.operations[0].regions[0].blocks[0].arguments
        assert argument.type == "!torch.vtensor<[2],f32>"

        def visit(order, results):
            names = []
            module.operation.walk(lambda op: names.append(op.name) or results.get(op.name), order)
            return names

        inner, outer = ["torch.aten.tanh", "func.return"], ["builtin.module", "func.func"]
        assert visit(ir.WalkOrder.POST_ORDER, {}) == inner + outer[::-1]
        assert visit(ir.WalkOrder.PRE_ORDER, {"func.func": ir.WalkResult.SKIP}) == outer
        assert visit(ir.WalkOrder.POST_ORDER, {inner[0]: ir.WalkResult.INTERRUPT}) == inner[:1]

    def test_shape_assertions_can_be_left_out(self):
        module = fx.export_and_import(
            lambda x: x + 1,
            torch.ones(3),
            dynamic_shapes=({0: Dim("n", max=9)},),
            import_symbolic_shape_expressions=True,
        )
        for asserts in (True, False):
            lowered = torch_mlir.lower(
                module, to="stablehlo", options={"shape_assertions": asserts}
            )
            assert ("shape_assertion" in str(lowered)) == asserts

    def test_einsum_keeps_dynamic_sizes(self, monkeypatch):
        def chain(a, b, c):
            return torch.einsum("ij,jk,kl->il", a, b, c)

        einsum = torch.backends.opt_einsum
        monkeypatch.setattr(einsum, "enabled", einsum.is_available())
        a, b, c = torch.randn(5, 2), torch.randn(2, 3), torch.randn(3, 4)
        module = fx.export_and_import(chain, a, b, c, dynamic_shapes=({0: Dim("n")}, None, None))
        torch.testing.assert_close(torch_mlir.compile(module)(a[:3], b, c), chain(a[:3], b, c))

    def test_failed_lowering(self):
        with pytest.raises(TorchMlirCompilerError, match="linalg_eigvals") as caught:
            fx.export_and_import(
                torch.linalg.eigvals, torch.eye(2), output_type="linalg-on-tensors"
            )
        assert isinstance(caught.value, torch_mlir.UnsupportedError)


class TestStatelessImport:
    @pytest.mark.parametrize("mode", ["real", "symbolic"])
    def test_graph_of_make_fx(self, x, mode):
        def f(x, y):
            return (x @ y.T).relu(), x.sum(1)

        graph = make_fx(f, tracing_mode=mode)(x, y := torch.randn(3, 4))
        module = fx.stateless_fx_import(graph, "linalg-on-tensors", model_name="forward")
        assert "func.func @forward(" in str(module)
        torch.testing.assert_close(torch_mlir.compile(module)(x, y), f(x, y))

    def test_back_end_of_torch_compile(self, model, x):
        modules = []

        def compiler(graph, _):
            modules.append(fx.stateless_fx_import(graph))
            program = torch_mlir.compile(modules[-1])
            return lambda *inputs: program.call_flat(inputs, tensors=True)

        with torch.no_grad():
            actual = torch.compile(model, backend=aot_autograd(fw_compiler=compiler))(x)
        torch.testing.assert_close(actual, model(x))
        assert "torch.vtensor.literal" not in str(*modules)

    def test_refusals(self, model, x):
        def write_through_view(x):
            y = x.clone()
            y[0].add_(1)
            return y

        with pytest.raises(torch_mlir.Error, match="but got a Model"):
            fx.stateless_fx_import(model)
        with pytest.raises(torch_mlir.UnsupportedError, match="must hold ATen operators"):
            fx.stateless_fx_import(torch.fx.symbolic_trace(model))
        with pytest.raises(torch_mlir.UnsupportedError, match="functionalize"):
            fx.stateless_fx_import(make_fx(write_through_view)(x))


class TestModule:
    @pytest.fixture
    def module(self, model, x):
        return fx.export_and_import(model, x)

    def test_text(self, module, capsys):
        operation = module.operation
        assert operation.verify() and operation.get_asm() == str(module)
        assert "test_standin.py" in operation.get_asm(enable_debug_info=True)
        assert '"func.func"' in operation.get_asm(print_generic_op_form=True)
        elided = operation.get_asm(large_elements_limit=2)
        assert '"0x' in str(module) and '"0x' not in elided
        assert ir.Module.parse(elided).stage == "torch"
        module.dump()
        operation.print(large_elements_limit=2)
        assert capsys.readouterr() == (elided, f"{module}\n")

    def test_bytecode(self, module, model, x):
        module.operation.write_bytecode(file := io.BytesIO())
        with module.context as context:
            again = ir.Module.parse(file.getvalue(), context)
        torch.testing.assert_close(torch_mlir.compile(again)(x), model(x))

    def test_body(self, module):
        (function,) = module.body.operations
        assert function.name == "func.func" and function.attributes["sym_name"] == '"main"'
        (lerp,) = (op for op in function.regions[0].blocks[0] if "lerp" in op.name)
        assert len(lerp.operands) == 3 and "= torch.aten.lerp.Tensor" in str(lerp)
        assert lerp.results[0].type == "!torch.vtensor<[2,3],f32>"

    def test_pipeline_changes_it_in_place(self, module, model, x, capsys):
        before, view = copy.copy(module), module.operation
        run_pipeline_with_repro_report(module, TO_LINALG, "Lowering", enable_ir_printing=True)
        assert "IR Dump After convert-core-to-linalg" in capsys.readouterr().err
        assert (before.stage, module.stage) == ("torch", "linalg")
        assert str(view) == str(before)
        torch.testing.assert_close(torch_mlir.compile(module)(x), model(x))

    def test_failed_pipeline_gives_a_command_that_fails_too(self):
        module = fx.export_and_import(torch.linalg.eigvals, torch.eye(2))
        before = str(module)
        with pytest.raises(
            TorchMlirCompilerError, match=r"(?s)^Lowering failed.*eigvals"
        ) as caught:
            run_pipeline_with_repro_report(module, TO_LINALG, "Lowering")
        assert str(module) == before
        tool, *arguments = shlex.split(str(caught.value).rpartition("$ ")[2])
        tool = shutil.which(tool, path=Path(__file__).parents[2] / "build" / "bin") or tool
        repeated = subprocess.run([tool, *arguments], capture_output=True, text=True, check=False)
        assert repeated.returncode == 1 and "eigvals" in repeated.stderr

    def test_wrong_pipeline(self, module):
        with pytest.raises(TorchMlirCompilerError, match="no-such-pass"):
            run_pipeline_with_repro_report(module, "builtin.module(no-such-pass)", "Nothing")
