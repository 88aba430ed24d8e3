# Every target first installs and builds whatever is missing or out of date.

BIN := .venv/bin
# Without uv on the PATH, a copy is installed under .cache.
UV := $(or $(shell command -v uv),.cache/uv/bin/uv)
# Commands that follow this have an OpenCL driver, which runs on the CPU.
OPENCL := scripts/with_opencl.sh
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4
CXX_SOURCES = $(shell find compiler device python runtime tests tools examples benchmarks \
                -name '*.cpp' -o -name '*.c' -o -name '*.h')

.PHONY: conformance conformance-operators conformance-onnx conformance-models conformance-gpu
.PHONY: conformance-install conformance-random bench-deploy bench-opencl pack wheel fuzz
.PHONY: build demo test lint format bench bench-parts bench-device bench-exports bench-onnx lock clean packages

build: build/build.ninja
	cmake --build --preset default
	ln -sf ../../build/bin/taper-opt $(BIN)/taper-opt

demo: build
	$(BIN)/python examples/demo.py

# The suites all run, even if one fails. The device changes PyTorch for good, so it runs apart.
test: build .cache/opencl/installed
	@failed=; \
	$(BIN)/lit -sv tests/lit || failed="$$failed lit"; \
	ctest --test-dir build --output-on-failure --no-tests=error || failed="$$failed ctest"; \
	$(PYTEST) --dist=loadfile --ignore=tests/device --ignore=tests/gpu || failed="$$failed pytest"; \
	$(PYTEST) tests/device || failed="$$failed device"; \
	$(OPENCL) $(PYTEST) tests/gpu || failed="$$failed gpu"; \
	$(OPENCL) $(PYTEST) --target opencl tests/device tests/ops/test_edge_cases.py \
	  || failed="$$failed opencl"; \
	if [ -n "$$failed" ]; then echo "failed:$$failed" >&2; exit 1; fi

# The build uses .venv's PyTorch, so that the wheel has the eager device.
wheel: .venv/installed
	rm -f dist/*.whl
	$(UV) build --wheel --python $(BIN)/python --no-build-isolation --out-dir dist

fuzz: build
	cmake --build --preset default --target fuzzers
	$(BIN)/python -m tests.fuzz $(ARGS)

conformance: conformance-operators conformance-onnx conformance-models conformance-gpu \
             conformance-random conformance-install

conformance-operators: build .cache/opencl/installed
	$(OPENCL) $(BIN)/python -m conformance.opinfo --matrix --jobs $(shell nproc) \
	  --resume .cache/opinfo --table docs/operators.md

conformance-onnx: build
	$(BIN)/python -m conformance.onnx_nodes --jobs $(shell nproc) --table docs/onnx-operators.md

conformance-models: build .cache/peers/installed .cache/tosa-tools/installed
	PATH="$$PATH:$(CURDIR)/.cache/tosa-tools/bin" PYTHONPATH=.cache/peers $(BIN)/pytest conformance \
	  --ignore=conformance/gpu --ignore=conformance/install $(ARGS)

conformance-gpu: build .cache/opencl/installed
	$(OPENCL) $(BIN)/pytest conformance/gpu
	$(OPENCL) $(PYTEST) --target opencl tests/core tests/ops
	$(PYTEST) --target cuda tests/core tests/ops

conformance-random: build
	$(BIN)/python -m conformance.random_programs --jobs $(shell nproc) $(ARGS)

conformance-install: wheel .cache/peers/installed
	UV=$(UV) $(BIN)/pytest conformance/install $(ARGS)

lint: build
	@echo clang-format; clang-format-22 --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/clang_tidy.py

format: .venv/installed
	@echo clang-format; clang-format-22 -i $(CXX_SOURCES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

bench: build .cache/peers/installed
	PYTHONPATH=.cache/peers $(BIN)/python -m benchmarks.run $(ARGS)

bench-parts: build
	$(foreach part,matmul dynamic decoding training overheads,$(BIN)/python -m benchmarks.$(part) &&) true

bench-deploy: build
	$(BIN)/python -m benchmarks.deploy $(ARGS)

bench-device: build
	$(BIN)/python -m benchmarks.device $(ARGS)

bench-opencl: build .cache/opencl/installed
	$(OPENCL) $(BIN)/python -m benchmarks.opencl_matmul --clblast .cache/opencl/lib/libclblast.so.1 $(ARGS)

pack: build
	$(BIN)/python -m benchmarks.pack build/taper-pack.tar.gz $(ARGS)

bench-exports: build .cache/peers/installed
	PYTHONPATH=.cache/peers $(BIN)/python -m benchmarks.exports $(ARGS)

bench-onnx: build
	$(BIN)/python -m benchmarks.onnx_speed $(ARGS)
	$(BIN)/python -m benchmarks.onnx_memory

# Brings the pins into line with pyproject.toml. ARGS=--upgrade moves them on.
lock: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev \
	  --no-header --no-annotate --output-file constraints.txt $(ARGS)

clean:
	rm -rf build build-wheel dist
	cd python/taper && rm -rf *.so _device_torch_version.txt include lib

packages:
	@scripts/install_packages.sh

.cache/uv/bin/uv: | packages
	python3 -m venv .cache/uv
	.cache/uv/bin/pip install --quiet uv

# Taper itself is installed as a link to python/, where CMake puts the extensions.
.venv/installed: pyproject.toml constraints.txt | packages $(UV)
	test -x $(BIN)/python || $(UV) venv --clear .venv
	$(UV) pip install --python $(BIN)/python --constraints constraints.txt --compile-bytecode \
	  --requirements pyproject.toml --all-extras --group dev
	$(UV) pip install --python $(BIN)/python --no-deps --no-build-isolation --editable . \
	  --config-setting wheel.cmake=false --config-setting editable.mode=inplace
	touch $@

# Other compilers stay out of .venv, so that no test comes to need them.
.cache/peers/installed: .venv/installed Makefile
	$(UV) pip install --python $(BIN)/python --target $(@D) --no-deps \
	  torch-mlir==20261001 iree-base-compiler==3.14.0 iree-base-runtime==3.14.0 openvino==2026.5.1
	touch $@

# TOSA's reference model pins NumPy, so it gets an environment of its own.
.cache/tosa-tools/installed: .venv/installed
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D)/bin/python tosa-tools==2026.11.0
	touch $@

# Debian's driver for CPUs takes no SPIR-V, so the tests' comes from conda-forge.
CONDA := $(or $(shell command -v micromamba || command -v mamba || command -v conda),micromamba)
.cache/opencl/installed: | packages
	@command -v $(CONDA) >/dev/null || { echo "The tests' OpenCL driver needs micromamba or conda." >&2; exit 1; }
	rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
	  intel-opencl-rt=2026.2 clblast=1.5.2
	touch $@

build/build.ninja: CMakePresets.json .venv/installed
	cmake --preset default
