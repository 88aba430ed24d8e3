"""Shared and static libraries, their headers, and programs for other processors."""

import ctypes
import json
import re
import subprocess

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper

import taper
from taper.cli import main
from tests.cross.programs import QEMU, find_neon_runner, run_saved

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CROSS = ["--target=aarch64-linux-gnu", "-fuse-ld=lld"]


class Everything(torch.nn.Module):
    """It has each kind of argument and result."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)
        self.register_buffer("calls", torch.tensor(10))

    def forward(self, x, total, index):
        self.calls += 1
        total += x.sum(0)
        return {
            "scores": self.linear(x),
            "turned": (x[index] * self.calls).T,
            "pair": torch.complex(total, -total),
            "rows": x.shape[0],
        }


def export_everything(model):
    x = torch.ones(4, 3)
    shapes = ({0: torch.export.Dim("rows")}, None, None)
    return torch.export.export(
        model, (x, torch.zeros(3), torch.tensor([0, 1])), dynamic_shapes=shapes
    )


MAIN = r"""
#include "every_thing.h"
#include <stdio.h>
#include <stdlib.h>

static void show(const float *values, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    printf("%.9g ", values[i]);
}

int main(void) {
  float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, total[] = {1, 1, 1}, turned[6], pair[6], *scores;
  int64_t index[] = {2, 0}, count, rows;
  taper_every_thing_t *model = taper_every_thing_create(2);
  for (int call = 0; call < 3; ++call) {
    index[1] = call == 1 ? 7 : 0;
    if (taper_every_thing_run(model, x, 3, total, index, &scores, &count, turned, pair, &rows)) {
      fprintf(stderr, "%s\n", taper_every_thing_last_error());
      continue;
    }
    show(scores, 2 * count), show(turned, 6), show(pair, 6), show(total, 3);
    printf("%d\n", (int)rows);
    free(scores);
  }
  if (taper_every_thing_run(model, x, 3, total, index, &scores, &count, NULL, pair, &rows))
    fprintf(stderr, "%s\n", taper_every_thing_last_error());
  taper_every_thing_destroy(model);
  return 0;
}
"""


@pytest.mark.parametrize("triple", [None, "aarch64-linux-gnu"])
@pytest.mark.parametrize("emit", ["shared", "static"])
def test_a_c_program_calls_a_library(tmp_path, emit, triple):
    model = Everything()
    library = tmp_path / ("libevery-thing" + {"shared": ".so", "static": ".a"}[emit])
    built = taper.build(export_everything(model), output=library, emit=emit, triple=triple)
    assert built.header == tmp_path / "every_thing.h"

    (tmp_path / "main.c").write_text(MAIN)
    compiler = ["clang-22", *CROSS] if triple else ["cc"]
    flags = ["-std=c99", *STRICT, "-lm", f"-Wl,-rpath,{tmp_path}", "-o", "main"]
    subprocess.run([*compiler, "main.c", library, *flags], cwd=tmp_path, check=True)
    done = subprocess.run(
        [*(QEMU if triple else []), tmp_path / "main"], capture_output=True, text=True
    )
    assert done.returncode == 0

    x, total, expected = torch.arange(1.0, 10).reshape(3, 3), torch.ones(3), []
    for _ in range(2):
        scores, turned, pair, rows = model(x, total, torch.tensor([2, 0])).values()
        for each in (scores, turned, torch.view_as_real(pair), total, torch.tensor(rows)):
            expected += each.flatten().tolist()
    assert list(map(float, done.stdout.split())) == pytest.approx(expected, abs=1e-5)
    bad_index, null = done.stderr.splitlines()
    assert "7" in bad_index
    assert null == "argument 'turned' is NULL"

    linked = library if emit == "shared" else tmp_path / "main"
    assert linked.stat().st_size < 500_000
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", subprocess.getoutput(f"readelf -d {linked}"))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "ld", "libgcc_s"}


def test_libraries_share_a_cpp_program(tmp_path):
    x = torch.ones(2)
    taper.build(lambda x: x + 1, (x,), output=tmp_path / "libup.a", emit="static")
    taper.build(lambda x: x * 3, (x,), output=tmp_path / "libtimes.a", emit="static")
    taper.build(lambda x: x - 5, (x,), output=tmp_path / "libdown.so", emit="shared")
    (tmp_path / "main.cpp").write_text("""
        #include "down.h"
        #include "times.h"
        #include "up.h"
        #include <iostream>
        #include <stdexcept>
        #include <vector>
        int main() try {
          std::vector<float> x = {1, 2}, y(2);
          taper_up_run(taper_up_create(0), x.data(), y.data());
          taper_times_run(taper_times_create(0), y.data(), x.data());
          taper_down_run(taper_down_create(0), x.data(), y.data());
          throw std::runtime_error(std::to_string(y[1]));
        } catch (const std::exception &error) { std::cout << error.what(); }
    """)
    flags = ["-L.", "-lup", "-ltimes", "-ldown", f"-Wl,-rpath,{tmp_path}", "-o", "main"]
    subprocess.run(["clang++-22", *STRICT, "main.cpp", *flags], cwd=tmp_path, check=True)
    assert float(subprocess.check_output(tmp_path / "main")) == 4


#: Each would break a header, a symbol, a path or a trace that took it for more than text.
NAMES = [
    *[
        "*/ int x = 1; /*",
        'a"b\\',
        "a\nb\r#error",
        "??/",
        "int",
        "class",
        "linux",
        "int64_t",
        "NULL",
    ],
    *[
        "model",
        "1st",
        "__x",
        "naïve",
        "naive",
        "图像",
        "../../up",
        "$(touch x)",
        "%s%n",
        "{0}",
        "{",
    ],
    *["x" * 5000, "A", "a", "a_2", "\u202e", "p1", "_t"],
]


def make_named_model():
    def declare(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])

    nodes = [helper.make_node("Neg", [name], [f"{name} "], name=name) for name in NAMES]
    inputs, outputs = ([declare(name + end) for name in NAMES] for end in ("", " "))
    graph = helper.make_graph(nodes, NAMES[0], inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def test_names_stay_text_in_a_header(tmp_path):
    library = tmp_path / "lib$(x) `y`;*é.so"
    built = taper.build(make_named_model(), output=library, emit="shared")
    assert {path.name for path in tmp_path.iterdir()} == {library.name, "x_y_e.h"}
    assert built.header.read_text().isascii()
    for language in (["-xc", "-std=c99"], ["-xc", "-std=gnu23"], ["-xc++", "-std=gnu++23"]):
        subprocess.run(["clang-22", *language, *STRICT, "-fsyntax-only", built.header], check=True)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    assert symbols.split() == [
        f"taper_x_y_e_{x}" for x in ("create", "destroy", "last_error", "run")
    ]

    loaded = ctypes.CDLL(str(library))
    loaded.taper_x_y_e_create.restype = ctypes.c_void_p
    arrays = np.arange(4 * len(NAMES), dtype="float32").reshape(2, -1, 2)
    pointers = [ctypes.c_void_p(row.ctypes.data) for half in arrays for row in half]
    assert loaded.taper_x_y_e_run(ctypes.c_void_p(loaded.taper_x_y_e_create(1)), *pointers) == 0
    np.testing.assert_array_equal(arrays[1], -arrays[0])


def test_names_stay_text_in_files_and_traces(tmp_path, capsys):
    model, inputs = tmp_path / "model.onnx", tmp_path / "x.npy"
    model.write_bytes(make_named_model().SerializeToString())
    np.save(inputs, np.ones(2, "float32"))
    folder, trace = tmp_path / "a/b/results", tmp_path / "trace.json"
    assert main(["run", str(model), *[str(inputs)] * len(NAMES), "-o", str(folder)]) == 0
    assert len(list(folder.iterdir())) == len(NAMES) == len(list((tmp_path / "a").rglob("*.npy")))
    assert main(["bench", str(model), "--runs=1", "--profile", f"--trace={trace}"]) == 0
    shown = json.dumps(json.loads(trace.read_text()), ensure_ascii=False)
    assert all(json.dumps(name, ensure_ascii=False)[1:-1] in shown for name in NAMES)
    assert not re.search("[\r\u202e]", capsys.readouterr().out)


def make_network():
    nn = torch.nn
    layers = [nn.Conv2d(3, 40, 3), nn.BatchNorm2d(40), nn.GELU(), nn.Conv2d(40, 37, 3, padding=1)]
    layers += [nn.Conv2d(37, 37, 3, groups=37), nn.Flatten(2), nn.Linear(324, 70)]
    return nn.Sequential(*layers).eval(), torch.randn(1, 3, 22, 22)


@pytest.mark.parametrize(
    ("cpu", "emulated", "lacked"),
    [("x86-64", "qemu64", ""), ("x86-64-v3", "Haswell", ""), ("x86-64-v4", "Haswell", "avx512f")],
)
def test_a_program_runs_on_the_processor_that_it_is_for(tmp_path, cpu, emulated, lacked):
    model, x = make_network()
    taper.build(model, (x,), output=tmp_path / "model.taper", cpu=cpu)
    runner = ["qemu-x86_64", "-cpu", emulated, find_neon_runner()[-1].with_name("runner")]
    if lacked:
        with pytest.raises(taper.Error, match=f"features that this processor lacks .*{lacked}"):
            run_saved(runner, tmp_path / "model.taper", [x])
        return
    [y], _ = run_saved(runner, tmp_path / "model.taper", [x])
    torch.testing.assert_close(y, model(x), rtol=1e-4, atol=1e-5)


def test_the_command_cross_compiles(tmp_path, monkeypatch):
    model, x = make_network()
    monkeypatch.chdir(tmp_path)
    torch.export.save(torch.export.export(model, (x,)), "net.pt2")
    assert main(["compile", "net.pt2", "--cpu", "neoverse-n1"]) == 0
    [y], _ = run_saved(find_neon_runner(), tmp_path / "net.taper", [x])
    torch.testing.assert_close(y, model(x), rtol=1e-4, atol=1e-5)
    with pytest.raises(taper.Error, match="compiled for aarch64, but this processor is x86_64"):
        taper.load("net.taper")


@pytest.mark.parametrize(
    ("options", "compiler", "message"),
    [
        ({"emit": "dll"}, "", "unknown emit='dll'"),
        ({"cpu": "z80"}, "", "unknown cpu 'z80' for x86_64"),
        ({"cpu": "znver4", "triple": "aarch64"}, "", "unknown cpu 'znver4' for aarch64"),
        ({"cpu": "native", "triple": "aarch64"}, "", "unknown cpu 'native' for aarch64"),
        ({"triple": "x86_64-pc-windows-msvc"}, "", "unknown triple"),
        ({"triple": "aarch64-linux-musl"}, "", "unknown triple"),
        ({"cpu": 3}, "", "cpu must be None or one of LLVM's names"),
        ({"cpu": "x86-64", "target": "cuda"}, "", "do not go with target='cuda'"),
        ({"emit": "shared"}, "absent-cc", "needs a C compiler .* there is no absent-cc"),
        ({"emit": "shared"}, "false", "false.* failed"),
        ({"emit": "static", "triple": "aarch64"}, "cc", "does not compile for aarch64"),
    ],
)
def test_refusals_leave_the_old_file(tmp_path, monkeypatch, options, compiler, message):
    monkeypatch.setenv("CC", compiler)
    (tmp_path / "old").write_text("old")
    with pytest.raises(taper.Error, match=message):
        taper.build(torch.neg, (torch.ones(2),), output=tmp_path / "old", **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "old")]


def test_headers_differ_and_spare_the_users_own(tmp_path):
    def build(name):
        return taper.build(torch.neg, (torch.ones(2),), output=tmp_path / name, emit="static")

    names = ["libm-3.1.a", "libm-3.2.a", "library.a", "libm-3.1.a"]
    headers = ["m_3_1.h", "m_3_2.h", "library.h", "m_3_1.h"]
    assert [build(name).header.name for name in names] == headers
    (tmp_path / "own.h").write_text("int own;")
    with pytest.raises(taper.Error, match="which Taper did not write"):
        build("libown.a")
    assert (tmp_path / "own.h").read_text() == "int own;"
