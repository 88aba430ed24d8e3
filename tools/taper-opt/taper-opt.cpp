// Runs Taper's passes on text, with the flags of mlir-opt and torch-mlir-opt.
#include "compiler/Driver/PipelineText.h"
#include "compiler/Driver/Registration.h"
#include "compiler/Driver/Source.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace taper::driver;

using Arguments = std::vector<std::string>;

static Expected<std::string> respellFlag(StringRef name) {
  // Many of MLIR's own flags have gained a prefix.
  std::string prefixed = ("mlir-" + name).str();
  auto &flags = cl::getRegisteredOptions();
  if (flags.contains(prefixed) &&
      (!flags.contains(name) || name.starts_with("print-ir")))
    return prefixed;
  return respellPass(name);
}

static Error respell(Arguments &arguments) {
  for (size_t i = 1; i < arguments.size() && arguments[i] != "--"; ++i) {
    if (!StringRef(arguments[i]).starts_with("-") || arguments[i] == "-")
      continue;
    StringRef flag = StringRef(arguments[i]).ltrim('-');
    auto [name, value] = flag.split('=');
    bool hasValue = flag.contains('=');
    if (name == "pass-pipeline" || name == "p") {
      if (!hasValue && ++i == arguments.size())
        break;
      Expected<std::string> pipeline =
          respellPipeline(hasValue ? value : StringRef(arguments[i]));
      if (!pipeline)
        return pipeline.takeError();
      arguments[i] = (hasValue ? "--pass-pipeline=" : "") + *pipeline;
      continue;
    }
    Expected<std::string> current = respellFlag(name);
    if (!current)
      return current.takeError();
    if (*current != name)
      arguments[i] = ("--" + *current + flag.drop_front(name.size())).str();
  }
  return Error::success();
}

/// As a flag of `taper-opt`, the conversion gives what stock mlir-opt reads,
/// unless the command goes on to convert signatures as torch-mlir's do.
static void completeLinalgFlag(Arguments &arguments) {
  auto isFlag = [](StringRef name) {
    return [name](StringRef argument) {
      return argument.starts_with("-") &&
             argument.ltrim('-').split('=').first == name;
    };
  };
  if (sys::path::stem(arguments[0]) == "torch-mlir-opt" ||
      any_of(arguments, isFlag("torch-func-backend-type-conversion")))
    return;
  for (std::string &argument : arguments)
    if (isFlag("convert-torch-to-linalg")(argument))
      argument.replace(0, argument.find('='),
                       "--torch-backend-to-linalg-on-tensors-backend-pipeline");
}

static int fail(const std::string &message) {
  WithColor::error() << message << "\n";
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerUpstreamDialects(registry);
  registerPasses();
  std::string help = mlir::registerCLIOptions("Taper's optimiser\n", registry);

  Arguments arguments(argv, argv + argc);
  if (Error error = respell(arguments))
    return fail(toString(std::move(error)));
  completeLinalgFlag(arguments);
  std::vector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  auto [inputName, outputName] =
      mlir::parseCLIOptions(argc, pointers.data(), help);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();

  std::string problem;
  std::unique_ptr<MemoryBuffer> input = MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses()) {
    if (inputName == "-" && sys::Process::StandardInIsUserInput())
      errs() << "(reading standard input; end it with Ctrl-D)\n";
    input = mlir::openInputFile(inputName, &problem);
  }
  if (!input)
    return fail(problem);
  input = prepareSource(std::move(input));
  if (Error error = checkBrackets(*input))
    return fail(toString(std::move(error)));
  std::unique_ptr<ToolOutputFile> output =
      mlir::openOutputFile(outputName, &problem);
  if (!output)
    return fail(problem);
  if (failed(
          mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
