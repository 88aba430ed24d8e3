"""Seeded random graphs. Fusion, layout and memory planning go wrong between ops, not in them."""

import shutil
import subprocess
from pathlib import Path

import pytest

import taper
from tests.core.paths import check, parse
from tests.core.random_graph import RandomGraph

BUILD = Path(__file__).parents[2] / "build"


def run_tool(name, text, *options):
    tool = shutil.which(name, path=BUILD / "bin") or name
    command = [tool, *options]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("seed", range(90))
def test_random_graph(path, seed):
    check(RandomGraph(seed).build(), path)


@pytest.mark.parametrize("seed", range(130, 160))
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_every_vector_width(vector_bytes, seed):
    check(RandomGraph(seed).build(), f"cpu-{vector_bytes}")


@pytest.mark.parametrize("seed", range(90, 120))
def test_folding_keeps_the_values(seed):
    graph = RandomGraph(seed).build(20)
    check(graph, "interpreter", run_tool("taper-opt", graph.text(), "--canonicalize"))


@pytest.mark.parametrize("seed", range(120, 130))
def test_the_export_survives_stock_fusion(seed):
    graph = RandomGraph(seed).build()
    text = str(taper.lower(parse(graph.text()), to="linalg"))
    passes = ["--linalg-generalize-named-ops", "--linalg-fuse-elementwise-ops", "--canonicalize"]
    check(graph, "linalg", run_tool("mlir-opt-22", text, *passes))
