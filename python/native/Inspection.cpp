// Read-only views of a module's ops, and a log of the passes that run on it.
#include "python/native/Module.h"

#include "compiler/Export/StableHlo/Passes.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace taper::python {
namespace {

struct OperationView {
  /// The `Module`, which owns the op.
  nb::object owner;
  Operation *op;

  void run(function_ref<LogicalResult()> work) const {
    nb::cast<const Module &>(owner).workspace->run(work);
  }

  /// Runs `work` on the op in the form that its readers take weights in.
  void write(bool weights,
             function_ref<LogicalResult(Operation *)> work) const {
    bool inlines =
        weights && !op->getParentOp() &&
        nb::cast<const Module &>(owner).stage == driver::Stage::StableHlo;
    run([&] {
      if (!inlines)
        return work(op);
      OwningOpRef<ModuleOp> copy = cast<ModuleOp>(op).clone();
      stablehlo::inlineWeights(*copy);
      return work(*copy);
    });
  }
};

template <typename T>
std::string spell(T value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return text;
}

std::vector<std::string> spellAll(TypeRange types) {
  std::vector<std::string> texts;
  for (Type type : types)
    texts.push_back(spell(type));
  return texts;
}

std::vector<std::pair<std::string, std::string>>
getAttributes(const OperationView &view) {
  std::vector<std::pair<std::string, std::string>> attributes;
  for (NamedAttribute each : view.op->getAttrDictionary())
    attributes.emplace_back(each.getName().str(), spell(each.getValue()));
  return attributes;
}

/// The arguments' types and the ops of each block of each region.
nb::list getRegions(const OperationView &view) {
  nb::list regions;
  for (Region &region : view.op->getRegions()) {
    nb::list blocks;
    for (Block &block : region) {
      nb::list ops;
      for (Operation &op : block)
        ops.append(OperationView{view.owner, &op});
      nb::list types;
      for (Type type : block.getArgumentTypes()) {
        std::string text;
        llvm::raw_string_ostream(text) << type;
        types.append(text);
      }
      blocks.append(nb::make_tuple(types, ops));
    }
    regions.append(blocks);
  }
  return regions;
}

std::string print(const OperationView &view, std::optional<int64_t> elements,
                  std::optional<int64_t> resources, bool locations,
                  bool prettyLocations, bool generic, bool localScope,
                  bool skipRegions) {
  OpPrintingFlags flags;
  flags.enableDebugInfo(locations, prettyLocations)
      .printGenericOpForm(generic)
      .useLocalScope(localScope)
      .skipRegions(skipRegions)
      .assumeVerified();
  if (elements)
    flags.elideLargeElementsAttrs(*elements);
  if (resources)
    flags.elideLargeResourceString(*resources);
  std::string text;
  view.write(!resources, [&](Operation *op) {
    llvm::raw_string_ostream stream(text);
    op->print(stream, flags);
    return success();
  });
  return text;
}

nb::bytes encode(const OperationView &view, std::optional<int64_t> version) {
  BytecodeWriterConfig config;
  if (version)
    config.setDesiredBytecodeVersion(*version);
  std::string bytes;
  view.write(true, [&](Operation *op) {
    llvm::raw_string_ostream stream(bytes);
    return writeBytecodeToFile(op, stream, config);
  });
  return nb::bytes(bytes.data(), bytes.size());
}

/// Until `finish`, records the IR after each pass on the modules of a
/// workspace, without the weights.
class PassLog {
public:
  explicit PassLog(const Module &module) : workspace(module.workspace) {
    setHandler([record = record](function_ref<void()> work,
                                 const tracing::Action &action) {
      work();
      const auto *execution = dyn_cast<PassExecutionAction>(&action);
      // The adaptors that run nested passes have no argument.
      if (!execution || execution->getPass().getArgument().empty())
        return;
      std::scoped_lock lock(record->mutex);
      llvm::raw_string_ostream stream(record->text);
      stream << "// -----// IR Dump After "
             << execution->getPass().getArgument() << " //----- //\n";
      execution->getOp()->print(stream, OpPrintingFlags().useLocalScope());
      stream << "\n\n";
    });
  }

  std::string finish() {
    setHandler(nullptr);
    return record->text;
  }

private:
  struct Record {
    std::mutex mutex;
    std::string text;
  };

  void setHandler(const MLIRContext::HandlerTy &handler) {
    workspace->run([&] {
      workspace->session.getContext().registerActionHandler(handler);
      return success();
    });
  }

  std::shared_ptr<Workspace> workspace;
  std::shared_ptr<Record> record = std::make_shared<Record>();
};

} // namespace

void bindInspection(nb::module_ &scope) {
  using View = OperationView;
  nb::class_<View>(scope, "Operation")
      .def_static("of",
                  [](const nb::object &module) {
                    return View{module,
                                nb::cast<const Module &>(module).op.get()};
                  })
      .def("name", [](const View &view) { return spell(view.op->getName()); })
      .def("location",
           [](const View &view) { return spell(view.op->getLoc()); })
      .def(
          "operand_types",
          [](const View &view) { return spellAll(view.op->getOperandTypes()); })
      .def("result_types",
           [](const View &view) { return spellAll(view.op->getResultTypes()); })
      .def("verify",
           [](const View &view) { view.run([&] { return verify(view.op); }); })
      .def("attributes", getAttributes)
      .def("regions", getRegions)
      .def("text", print, nb::arg().none(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("bytecode", encode, nb::arg().none());
  nb::class_<PassLog>(scope, "PassLog")
      .def(nb::init<const Module &>())
      .def("finish", &PassLog::finish);
}

} // namespace taper::python
