// `taper._compiler`: reads, lowers, prints, interprets and compiles modules.
#include "python/native/Interrupts.h"
#include "python/native/Module.h"
#include "python/native/ProgramCapsule.h"

#include "compiler/Codegen/Cpu/Targets.h"
#include "compiler/Core/ComplexMark.h"
#include "compiler/Core/Interpreter.h"
#include "compiler/Core/Limits.h"
#include "compiler/Driver/Boundary.h"
#include "compiler/Driver/Compile.h"
#include "compiler/Driver/Eager.h"
#include "compiler/Driver/GpuCode.h"
#include "compiler/Driver/ModuleText.h"
#include "compiler/Driver/Source.h"
#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Ops/Deciding.h"
#include "compiler/Ops/MissingOperators.h"
#include "compiler/Ops/Nesting.h"
#include "compiler/Ops/Onnx/Operators.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace taper::python {

void raise(const driver::Failure &failure) {
  nb::object type =
      nb::module_::import_("taper.errors")
          .attr(failure.unsupported ? "UnsupportedError" : "Error");
  // A message may quote a file that is not text.
  nb::object message = nb::steal(PyUnicode_DecodeUTF8(
      failure.message.data(), failure.message.size(), "replace"));
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

void Workspace::run(function_ref<LogicalResult()> work) {
  std::optional<driver::Failure> failure;
  std::vector<std::string> warnings;
  {
    InterruptScope interrupts(session.getContext());
    nb::gil_scoped_release release;
    failure = session.run(work, &warnings);
  }
  if (PyErr_CheckSignals())
    throw nb::python_error();
  if (failure)
    raise(*failure);
  // The second frame is the caller of `taper.lower`.
  for (const std::string &warning : warnings)
    if (PyErr_WarnFormat(PyExc_UserWarning, 2, "%s", warning.c_str()))
      throw nb::python_error();
}

namespace {

using driver::Stage;

Module parseModule(std::unique_ptr<llvm::MemoryBuffer> source) {
  source = driver::prepareSource(std::move(source));
  if (llvm::Error error = driver::checkBrackets(*source))
    raise({llvm::toString(std::move(error)), /*unsupported=*/true});
  // Given no ownership, the reader copies weights out of the file, which may
  // then be overwritten.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(source), SMLoc());
  Module module{std::make_shared<Workspace>()};
  module.workspace->run([&] {
    module.op = parseSourceFile<ModuleOp>(
        sources, &module.workspace->session.getContext());
    return success(module.op.get() != nullptr);
  });
  module.stage = driver::getStage(*module.op);
  if (module.stage == Stage::StableHlo)
    stablehlo::outlineWeights(*module.op);
  return module;
}

/// Paths come as bytes, since they need not be UTF-8.
Module readModule(const nb::bytes &name) {
  std::string path(name.c_str(), name.size());
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    raise({"cannot read " + path + ": " + file.getError().message()});
  return parseModule(std::move(*file));
}

Module parseBytes(const nb::bytes &data) {
  return parseModule(llvm::MemoryBuffer::getMemBufferCopy(
      {data.c_str(), data.size()}, "<text>"));
}

/// A copy of the module in the form that its readers take weights in.
OwningOpRef<ModuleOp> copyToWrite(const Module &module, bool weights) {
  OwningOpRef<ModuleOp> copy = module.op.get().clone();
  if (weights && module.stage == Stage::StableHlo)
    stablehlo::inlineWeights(*copy);
  return copy;
}

nb::object printModule(const Module &module, bool weights, bool locations) {
  std::optional<driver::ModuleText> text;
  module.workspace->run([&] {
    text.emplace(*copyToWrite(module, weights), weights, locations);
    return success();
  });
  // MLIR escapes whatever is not ASCII.
  nb::object string = nb::steal(PyUnicode_New(text->size(), 127));
  if (!string)
    throw nb::python_error();
  auto *next = static_cast<char *>(PyUnicode_DATA(string.ptr()));
  {
    nb::gil_scoped_release release;
    text->write([&](StringRef piece) { next = llvm::copy(piece, next); });
  }
  return string;
}

void writeModule(const Module &module, const nb::bytes &name, bool bytecode,
                 bool weights) {
  std::string path(name.c_str(), name.size());
  std::error_code error;
  llvm::raw_fd_ostream file(path, error);
  if (!error) {
    module.workspace->run([&] {
      if (bytecode) {
        BytecodeWriterConfig config;
        config.setElideResourceDataFlag(!weights);
        return writeBytecodeToFile(*copyToWrite(module, weights), file, config);
      }
      driver::ModuleText(*copyToWrite(module, weights), weights, false)
          .write([&](StringRef piece) { file << piece; });
      return success();
    });
    file.close();
    error = file.error();
    file.clear_error();
  }
  if (error) {
    errno = error.value();
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
}

Module lowerModule(const Module &module, Stage stage,
                   const std::vector<std::string> &keep,
                   const lowering::TosaOptions &tosa = {}) {
  Module lowered{module.workspace, nullptr, stage};
  module.workspace->run([&] {
    lowered.op = module.op.get().clone();
    return driver::lowerTo(*lowered.op, stage, keep, tosa);
  });
  return lowered;
}

Module lowerToStableHlo(const Module &module,
                        const std::vector<std::string> &keep, bool composites,
                        bool shapeAssertions, bool dataDependentSizes) {
  Module lowered{module.workspace, nullptr, Stage::StableHlo};
  module.workspace->run([&] {
    lowered.op = module.op.get().clone();
    return driver::lowerToStableHlo(*lowered.op, keep,
                                    {.keepComposites = composites,
                                     .shapeAssertions = shapeAssertions,
                                     .dataDependentSizes = dataDependentSizes});
  });
  return lowered;
}

/// For each argument "shape" or "value" if lowering fails for want of that.
std::vector<std::string> findDecidingArguments(const Module &module) {
  OwningOpRef<ModuleOp> copy = module.op.get().clone();
  {
    nb::gil_scoped_release release;
    module.workspace->session.run(
        [&] { return driver::lowerTo(*copy, Stage::Core, {}, {}); });
  }
  std::vector<std::string> needs;
  auto function = *copy->getOps<FunctionOpInterface>().begin();
  for (unsigned position : llvm::seq(function.getNumArguments())) {
    auto need =
        function.getArgAttrOfType<StringAttr>(position, ops::kDecidesAttr);
    needs.push_back(need ? need.str() : "");
  }
  return needs;
}

/// Lists the ONNX operators without a definition, whatever the types are.
void refuseMissingOperators(const Module &module) {
  ops::MissingOperators missing;
  module.workspace->run([&] {
    module.op.get().walk([&](Operation *op) {
      if (ops::onnx::isOperator(op) && !ops::onnx::findDefinition(op))
        missing.add(op);
    });
    return success();
  });
  if (!missing.empty())
    raise({missing.describe(), /*unsupported=*/true});
}

std::string getNesting(const Module &module) {
  auto function = *module.op.get().getOps<FunctionOpInterface>().begin();
  auto nesting = function->getAttrOfType<StringAttr>(ops::kNestingAttr);
  return nesting ? nesting.str() : "";
}

nb::capsule compileModule(const Module &module, int threads, int vectorBytes,
                          bool consumesWeights, const std::string &target) {
  Module core = lowerModule(module, Stage::Core, {});
  ProgramPointer program;
  module.workspace->run([&] {
    program = driver::compileProgram(*core.op, threads, vectorBytes,
                                     consumesWeights, target);
    return success(program != nullptr);
  });
  return wrapProgram(std::move(program));
}

/// A program for this machine, and the code that takes its constants elsewhere.
nb::tuple compileForOther(const Module &module, const std::string &triple,
                          const std::string &cpu) {
  Module core = lowerModule(module, Stage::Core, {});
  FailureOr<driver::Deployment> made;
  module.workspace->run([&] {
    made = driver::compileForOther(*core.op, triple, cpu);
    return success(succeeded(made));
  });
  return nb::make_tuple(wrapProgram(std::move(made->twin)),
                        nb::bytes(made->code.data(), made->code.size()));
}

using Blobs = std::vector<nb::bytes>;

/// The code, the weights, and the objects or a GPU's one module.
std::tuple<nb::bytes, Blobs, Blobs>
crossCompileModule(const Module &module, const std::string &processor,
                   int vectorBytes) {
  Module core = lowerModule(module, Stage::Core, {});
  FailureOr<driver::CrossCompiled> compiled;
  module.workspace->run([&] {
    compiled = driver::crossCompile(*core.op, processor, vectorBytes);
    return success(succeeded(compiled));
  });
  auto toBlobs = [](const std::vector<std::string> &strings) {
    Blobs blobs;
    for (const std::string &bytes : strings)
      blobs.emplace_back(bytes.data(), bytes.size());
    return blobs;
  };
  return {nb::bytes(compiled->code.data(), compiled->code.size()),
          toBlobs(compiled->weights),
          toBlobs(driver::findGpuTarget(processor)
                      ? std::vector{compiled->kernels}
                      : compiled->objects)};
}

/// An element type's text, the shape and the row-major data.
using Array = std::tuple<std::string, std::vector<int64_t>, nb::bytes>;

std::vector<Array> interpretModule(const Module &module,
                                   const std::vector<Array> &arguments) {
  Module core = lowerModule(module, Stage::Core, {});
  std::vector<core::HostTensor> tensors;
  for (const auto &[element, shape, data] : arguments)
    tensors.push_back({parseType(element, core.op->getContext()),
                       shape,
                       {data.c_str(), data.c_str() + data.size()}});
  module.workspace->run([&] {
    if (failed(driver::refuseOperatorCalls(*core.op)))
      return failure();
    auto results = core::interpret(*core.op, tensors);
    if (failed(results))
      return failure();
    tensors = std::move(*results);
    return success();
  });
  std::vector<Array> results;
  auto function = *core.op->getOps<FunctionOpInterface>().begin();
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    if (function.getResultAttr(index, core::kComplexAttr) &&
        isa<FloatType>(tensor.element) && !tensor.shape.empty() &&
        tensor.shape.back() == 2) {
      tensor.element = ComplexType::get(tensor.element);
      tensor.shape.pop_back();
    }
    std::string element;
    llvm::raw_string_ostream(element) << tensor.element;
    results.emplace_back(element, tensor.shape,
                         nb::bytes(tensor.bytes.data(), tensor.bytes.size()));
  }
  return results;
}

} // namespace
} // namespace taper::python

NB_MODULE(_compiler, scope) {
  using namespace taper::python;
  nb::enum_<Stage>(scope, "Stage")
      .value("torch", Stage::Torch)
      .value("core", Stage::Core)
      .value("linalg", Stage::Linalg)
      .value("tosa", Stage::Tosa)
      .value("stablehlo", Stage::StableHlo);
  using taper::lowering::TosaOptions;
  nb::class_<TosaOptions>(scope, "TosaOptions")
      .def(nb::init<>())
      .def_rw("version", &TosaOptions::version)
      .def_rw("profiles", &TosaOptions::profiles)
      .def_rw("extensions", &TosaOptions::extensions)
      .def_rw("level", &TosaOptions::level)
      .def_rw("narrow_f64", &TosaOptions::narrowF64);
  nb::class_<Module>(scope, "Module")
      .def_static("read", readModule)
      .def_static("parse", parseBytes)
      .def_ro("stage", &Module::stage)
      .def("text", printModule)
      .def("write", writeModule)
      .def("lower", lowerModule, nb::arg(), nb::arg(),
           nb::arg("tosa") = TosaOptions())
      .def("lower_to_stablehlo", lowerToStableHlo, nb::arg(), nb::arg(),
           nb::arg("shape_assertions") = true,
           nb::arg("data_dependent_sizes") = false)
      .def("compile", compileModule, nb::arg("threads"),
           nb::arg("vector_bytes") = 0, nb::arg("consumes_weights") = false,
           nb::arg("target") = "cpu")
      .def("compile_for_other", compileForOther)
      .def("cross_compile", crossCompileModule, nb::arg("processor"),
           nb::arg("vector_bytes") = 0)
      .def("find_deciding_arguments", findDecidingArguments)
      .def("refuse_missing_operators", refuseMissingOperators)
      .def("nesting", getNesting)
      .def("interpret", interpretModule);
  scope.def("defined_operators",
            [] { return taper::ops::OpTable::get().getNames(); });
  scope.def("defined_onnx_operators",
            [] { return taper::ops::onnx::Table::get().getNames(); });
  scope.def("set_libdevice", [](const nb::bytes &path) {
    taper::driver::setLibdevice({path.c_str(), path.size()});
  });
  scope.attr("EAGER_COMPILER") = nb::capsule(
      &taper::driver::getEagerCompiler(), taper::driver::kEagerCompilerCapsule);
  scope.def("choose_architecture",
            [](const std::string &triple, const std::string &cpu) {
              llvm::Expected<taper::codegen::CpuTarget> target =
                  taper::codegen::chooseTarget(triple, cpu);
              if (!target)
                raise({llvm::toString(target.takeError())});
              return StringRef(target->triple).split('-').first.str();
            });
  scope.attr("MOST_NODES") = taper::core::kMostNodes;
  scope.attr("MOST_NESTING") = taper::core::kMostNesting;
  scope.attr("NEWEST_ONNX_OPSET") = taper::ops::onnx::kNewestOpset;
  bindEdits(scope);
  bindFunctionBuilder(scope);
  bindInspection(scope);
}
