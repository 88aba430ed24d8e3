// Changes to a module other than lowering it to a stage. Each gives a new
// module.
#include "python/native/Module.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Exported.h"
#include "compiler/Driver/PipelineText.h"
#include "compiler/Torch/Torch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace taper::python {
namespace {

Module edit(const Module &module,
            function_ref<LogicalResult(func::FuncOp)> change) {
  Module copy{module.workspace, nullptr, module.stage};
  module.workspace->run([&]() -> LogicalResult {
    copy.op = module.op.get().clone();
    auto functions = llvm::filter_to_vector(
        copy.op->getOps<func::FuncOp>(),
        [](func::FuncOp function) { return function.isPublic(); });
    if (functions.size() != 1)
      return emitError(copy.op->getLoc())
             << "expected one public function, but the module has "
             << functions.size();
    return failed(change(functions.front())) ? failure() : verify(*copy.op);
  });
  return copy;
}

Module runPipeline(const Module &module, const std::string &pipeline) {
  Module changed{module.workspace};
  module.workspace->run([&]() -> LogicalResult {
    changed.op = module.op.get().clone();
    return driver::runPipeline(*changed.op, pipeline);
  });
  changed.stage = driver::getStage(*changed.op);
  return changed;
}

Module renameFunction(const Module &module, const std::string &name) {
  return edit(module, [&](func::FuncOp function) {
    function.setName(name);
    return success();
  });
}

/// A size that is read becomes an `aten.size.int`. A symbol that is no axis's
/// whole size could not be read that way, so then all bindings stay.
Module dropShapeBindings(const Module &module) {
  return edit(module, [](func::FuncOp function) {
    auto bindings =
        llvm::to_vector(function.getOps<torch::BindSymbolicShapeOp>());
    DenseMap<Value, core::AxisRef> axes;
    for (torch::BindSymbolicShapeOp binding : bindings) {
      AffineMap sizes =
          binding->getAttrOfType<AffineMapAttr>("shape_expressions").getValue();
      for (auto [axis, size] : llvm::enumerate(sizes.getResults()))
        if (auto symbol = dyn_cast<AffineSymbolExpr>(size);
            symbol && isa<BlockArgument>(binding->getOperand(0)))
          axes.try_emplace(binding->getOperand(1 + symbol.getPosition()),
                           core::AxisRef{binding->getOperand(0),
                                         static_cast<int64_t>(axis)});
    }
    auto symbols = llvm::to_vector(function.getOps<torch::SymbolicIntOp>());
    for (Value symbol : symbols)
      if (!axes.contains(symbol) &&
          !llvm::all_of(symbol.getUsers(),
                        llvm::IsaPred<torch::BindSymbolicShapeOp>))
        return success();
    for (torch::BindSymbolicShapeOp binding : bindings)
      binding.erase();
    for (torch::SymbolicIntOp symbol : symbols) {
      if (!symbol->use_empty()) {
        OpBuilder builder(symbol);
        auto [tensor, axis] = axes.at(symbol);
        Value dim =
            torch::ConstantIntOp::create(builder, symbol.getLoc(), axis);
        symbol->replaceAllUsesWith(
            torch::AtenOp::create(builder, symbol.getLoc(), "aten.size.int",
                                  dim.getType(), {tensor, dim})
                ->getResults());
      }
      symbol.erase();
    }
    return success();
  });
}

bool updatesArguments(const Module &module) {
  for (auto function : module.op.get().getOps<func::FuncOp>())
    for (unsigned result = 0; result < function.getNumResults(); ++result)
      if (function.getResultAttr(result, core::kUpdatesAttr))
        return true;
  return false;
}

/// Each argument that a result updates becomes a mutable tensor, which the
/// function overwrites instead.
Module overwriteArguments(const Module &module) {
  return edit(module, [](func::FuncOp function) {
    Operation *exit = function.front().getTerminator();
    OpBuilder builder(function);
    BitVector updates(function.getNumResults());
    for (OpOperand &result : exit->getOpOperands()) {
      auto position = function.getResultAttrOfType<IntegerAttr>(
          result.getOperandNumber(), core::kUpdatesAttr);
      if (!position)
        continue;
      updates.set(result.getOperandNumber());
      BlockArgument argument = function.getArgument(position.getInt());
      Type type = argument.getType();
      argument.setType(torch::getMutableTwin(type));
      builder.setInsertionPointToStart(&function.front());
      auto contents = torch::CopyToValueTensorOp::create(
          builder, argument.getLoc(), type, argument);
      argument.replaceAllUsesExcept(contents, contents);
      builder.setInsertionPoint(exit);
      torch::OverwriteOp::create(builder, exit->getLoc(),
                                 torch::castTo(builder, result.get(), type),
                                 argument);
    }
    function.setFunctionType(builder.getFunctionType(
        function.front().getArgumentTypes(), function.getResultTypes()));
    exit->eraseOperands(updates);
    return function.eraseResults(updates);
  });
}

/// The weight that `op` yields, whichever dialect's constant it is.
DenseResourceElementsAttr getWeight(Operation *op) {
  if (op->getNumOperands() == 0 && op->getNumResults() == 1)
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (auto weight =
              dyn_cast<DenseResourceElementsAttr>(attribute.getValue()))
        return weight;
  return {};
}

/// The name, the element type's text, the shape and the row-major data.
using Weight = std::tuple<std::string, std::string, std::vector<int64_t>,
                          nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>>>;

/// Makes each weight an argument, after the others. The arrays view the memory
/// of the module, and keep it alive.
std::pair<Module, std::vector<Weight>> splitWeights(nb::handle source) {
  std::vector<std::pair<std::string, DenseResourceElementsAttr>> found;
  Module split =
      edit(nb::cast<const Module &>(source), [&](func::FuncOp function) {
        Builder builder(function);
        Block &body = function.front();
        SmallVector<DictionaryAttr> attributes;
        function.getAllArgAttrs(attributes);
        llvm::StringSet<> names;
        DenseMap<std::pair<Attribute, Type>, Value> arguments;
        WalkResult walk = function.walk([&](Operation *op) {
          DenseResourceElementsAttr weight = getWeight(op);
          if (!weight)
            return WalkResult::advance();
          auto source = op->getAttrOfType<StringAttr>(core::kWeightAttr);
          StringRef key =
              source ? source.getValue() : weight.getRawHandle().getKey();
          if (!weight.getRawHandle().getBlob()) {
            emitError(op->getLoc())
                << "the weight '" << key << "' has no values";
            return WalkResult::interrupt();
          }
          Type type = op->getResult(0).getType();
          Value &argument = arguments[{weight, type}];
          if (!argument) {
            // One blob may serve constants of several shapes.
            std::string name = key.str();
            for (int count = 1; !names.insert(name).second; ++count)
              name = key.str() + "#" + std::to_string(count);
            argument = body.addArgument(type, op->getLoc());
            attributes.push_back(builder.getDictionaryAttr(
                {{core::kWeightAttr, builder.getStringAttr(name)}}));
            found.emplace_back(name, weight);
          }
          op->getResult(0).replaceAllUsesWith(argument);
          op->erase();
          return WalkResult::advance();
        });
        function.setFunctionType(builder.getFunctionType(
            body.getArgumentTypes(), function.getResultTypes()));
        function.setAllArgAttrs(attributes);
        return failure(walk.wasInterrupted());
      });
  std::vector<Weight> weights;
  for (auto &[name, weight] : found) {
    std::string element;
    llvm::raw_string_ostream(element) << weight.getType().getElementType();
    ArrayRef<char> data = weight.getRawHandle().getBlob()->getData();
    weights.emplace_back(name, element, weight.getType().getShape().vec(),
                         std::tuple_element_t<3, Weight>(
                             reinterpret_cast<const uint8_t *>(data.data()),
                             {data.size()}, source));
  }
  return {std::move(split), std::move(weights)};
}

} // namespace

void bindEdits(nb::module_ &scope) {
  scope.def("run_pipeline", runPipeline);
  scope.def("rename_function", renameFunction);
  scope.def("drop_shape_bindings", dropShapeBindings);
  scope.def("updates_arguments", updatesArguments);
  scope.def("overwrite_arguments", overwriteArguments);
  scope.def("split_weights", splitWeights);
}

} // namespace taper::python
