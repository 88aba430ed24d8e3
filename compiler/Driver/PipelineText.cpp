#include "compiler/Driver/PipelineText.h"

#include "compiler/Driver/Registration.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::createStringError;
using llvm::Expected;

namespace taper::driver {
namespace {

using Entry = std::pair<StringLiteral, StringLiteral>;

constexpr Entry kRenamed[] = {
    {"convert-torch-to-std", "convert-torch-to-arith"},
    {"convert-torch-to-mhlo", "convert-torch-to-stablehlo"},
    {"torch-backend-to-mhlo-backend-pipeline",
     "torch-backend-to-stablehlo-backend-pipeline"},
    {"torch-verify-mhlo-backend-contract",
     "torch-verify-stablehlo-backend-contract"},
    {"torchscript-function-to-torch-backend-pipeline",
     "torch-function-to-torch-backend-pipeline"},
    {"torchscript-module-to-torch-backend-pipeline",
     "torch-function-to-torch-backend-pipeline"},
    {"torch-func-backend-type-conversion-for-stablehlo",
     "torch-func-backend-type-conversion"},
    {"torch-finalizing-backend-type-conversion-for-stablehlo",
     "torch-finalizing-backend-type-conversion"},
    {"torch-verify-backend-contract-no-decompositions",
     "torch-verify-backend-contract"},
    {"torch-lower-to-backend-contract",
     "torch-function-to-torch-backend-pipeline"},
    {"torch-adjust-calling-conventions", "torch-reduce-op-variants"},
    {"torch-refine-public-return", "torch-refine-types"},
    {"torch-maximize-value-semantics", "torch-reduce-op-variants"},
    {"torch-match-quantized-custom-ops", "torch-match-custom-ops"},
};

constexpr StringLiteral kNoObjects =
    "Taper reads no TorchScript objects; export the model with torch.export";
constexpr StringLiteral kNoQuantization =
    "Taper does not lower quantized operators";
constexpr StringLiteral kNotNeeded =
    "leave it out, since Taper's conversions do not depend on it";

constexpr StringLiteral kNoCalculations =
    "Taper has no shape or dtype functions; torch-refine-types infers both";

constexpr Entry kAbsent[] = {
    {"torch-erase-module-initializer", kNoObjects},
    {"torch-reify-shape-calculations", kNoCalculations},
    {"torch-reify-dtype-calculations", kNoCalculations},
    {"torch-simplify-shape-calculations", kNoCalculations},
    {"torch-simplify-dtype-calculations", kNoCalculations},
    {"torch-drop-abstract-interp-calculations", kNoCalculations},
    {"torch-restructure-non-constant-axes", kNotNeeded},
    {"torch-globalize-object-graph", kNoObjects},
    {"torch-prepare-for-globalize-object-graph", kNoObjects},
    {"torch-inline-global-slots", kNoObjects},
    {"torch-convert-custom-quant-op", kNoQuantization},
    {"torch-fuse-quantized-ops", kNoQuantization},
    {"torch-recompose-complex-ops", kNotNeeded},
    {"torch-scalarize-shapes", kNotNeeded},
    {"convert-torch-conversion-to-mlprogram", kNotNeeded},
};

/// A pass with its options, or an anchor with the pipeline that it holds.
struct Element {
  StringRef name, options;
  bool isAnchor = false;
  std::vector<Element> inner;
};

/// The length of the braces that `text` starts with; 0 if they never close.
size_t measureOptions(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"' || text[i] == '\'')
      i = std::min(text.find(text[i], i + 1), text.size() - 1);
    else if (text[i] == '{')
      ++depth;
    else if (text[i] == '}' && --depth == 0)
      return i + 1;
  }
  return 0;
}

/// Consumes `text` up to the first thing that does not continue the list.
bool parseElements(StringRef &text, std::vector<Element> &elements, int depth) {
  constexpr int maxDepth = 64;
  do {
    Element element;
    StringRef name = text.take_front(text.find_first_of("{}(),"));
    text = text.drop_front(name.size());
    element.name = name.trim();
    if (text.starts_with("{")) {
      element.options = text.take_front(measureOptions(text));
      text = text.drop_front(element.options.size());
    } else if (text.consume_front("(")) {
      element.isAnchor = true;
      if (depth == maxDepth || !parseElements(text, element.inner, depth + 1) ||
          !text.consume_front(")"))
        return false;
    }
    text = text.ltrim();
    if (!element.name.empty())
      elements.push_back(std::move(element));
    else if (element.isAnchor || !element.options.empty())
      return false;
  } while (text.consume_front(","));
  return true;
}

bool isModule(const Element &element) {
  return element.isAnchor &&
         llvm::is_contained({"builtin.module", "module"}, element.name);
}

bool isFunction(const Element &element) {
  return element.isAnchor &&
         llvm::is_contained({"func.func", "builtin.func", "func", "any"},
                            element.name);
}

/// torch-mlir nests these under functions. Taper's may declare functions and
/// attach a target, so they run on the module.
bool needsModule(StringRef name) {
  return name.starts_with("convert-torch-") || name.starts_with("torch-");
}

/// Joining two pipelines nests their anchors. No input has a module inside its
/// module, so the passes of an inner `builtin.module` go to the outer one.
Expected<std::string> respell(ArrayRef<Element> elements, bool onFunctions) {
  std::vector<std::string> parts, nested;
  auto closeFunction = [&] {
    if (!nested.empty())
      parts.push_back("func.func(" + llvm::join(nested, ",") + ")");
    nested.clear();
  };
  for (const Element &element : elements) {
    if (element.isAnchor &&
        (onFunctions || (!isModule(element) && !isFunction(element))))
      return createStringError(
          "the passes in `" + element.name +
          "(...)` would never run; nest passes under builtin.module, or under "
          "func.func inside it");
    Expected<std::string> text =
        element.isAnchor ? respell(element.inner, isFunction(element))
                         : respellPass(element.name);
    if (!text)
      return text;
    *text += element.options;
    if (onFunctions && !needsModule(*text)) {
      nested.push_back(*text);
    } else if (!text->empty()) {
      closeFunction();
      parts.push_back(*text);
    }
  }
  closeFunction();
  return llvm::join(parts, ",");
}

} // namespace

Expected<std::string> respellPass(StringRef name) {
  for (auto [absent, advice] : kAbsent)
    if (name == absent)
      return createStringError("unsupported pass " + name + ": " + advice);
  for (auto [old, current] : kRenamed)
    if (name == old)
      return current.str();
  return name.str();
}

Expected<std::string> respellPipeline(StringRef pipeline) {
  std::vector<Element> elements;
  StringRef rest = pipeline;
  if (!parseElements(rest, elements, 0) || !rest.empty())
    return createStringError(
        "cannot read the pipeline `" + pipeline +
        "`: a comma or a bracket is missing or out of place at character " +
        Twine(pipeline.size() - rest.size() + 1));
  bool isAnchored = elements.size() == 1 && elements[0].isAnchor &&
                    (isModule(elements[0]) || elements[0].name == "any");
  Expected<std::string> text =
      respell(isAnchored ? elements[0].inner : elements, false);
  if (!text)
    return text;
  return "builtin.module(" + *text + ")";
}

LogicalResult runPipeline(ModuleOp module, StringRef pipeline) {
  registerPasses();
  MLIRContext *context = module.getContext();
  DialectRegistry upstream;
  registerUpstreamDialects(upstream);
  context->appendDialectRegistry(upstream);
  Location nowhere = UnknownLoc::get(context);
  Expected<std::string> text = respellPipeline(pipeline);
  if (!text)
    return emitError(nowhere) << llvm::toString(text.takeError());
  std::string problem;
  llvm::raw_string_ostream problems(problem);
  FailureOr<OpPassManager> parsed = parsePassPipeline(*text, problems);
  if (failed(parsed))
    return emitError(nowhere) << StringRef(problem).trim().str();

  PassManager passes(context, ModuleOp::getOperationName());
  static_cast<OpPassManager &>(passes) = std::move(*parsed);
  return passes.run(module);
}

} // namespace taper::driver
