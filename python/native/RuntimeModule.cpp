// `taper._runtime`: runs, saves and loads programs.

#include "python/native/Arrays.h"
#include "python/native/ProgramCapsule.h"
#include "runtime/Device.h"
#include "runtime/ProgramFile.h"
#include "runtime/Threads.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

namespace nb = nanobind;
using namespace taper;
using namespace taper::python;

static std::string nameTarget(const runtime::Gpu *gpu) {
  return gpu ? gpu->getTarget() : "cpu";
}

namespace {

class Executable {
public:
  explicit Executable(nb::handle capsule) {
    if (!PyCapsule_IsValid(capsule.ptr(), kProgramCapsuleName))
      raiseError({"a Program comes from taper.compile or taper.load"});
    program = *static_cast<ProgramPointer *>(
        PyCapsule_GetPointer(capsule.ptr(), kProgramCapsuleName));
  }

  nb::list run(nb::handle inputs, int threads, std::optional<bool> wantsTensors,
               std::optional<uint64_t> seed) const {
    const runtime::Signature &signature = program->getSignature();
    Arguments arguments(signature, inputs);
    Library library = arguments.getLibrary(wantsTensors);
    bool keepsResults =
        library == Library::Cuda || library == Library::TaperDevice;
    if (library == Library::TaperDevice &&
        runtime::getEagerDevice()->getGpu() != program->getGpu())
      raiseError({"the device 'taper' sits on " +
                  nameTarget(runtime::getEagerDevice()->getGpu()) +
                  ", but the program runs on " + nameTarget(program->getGpu()) +
                  "; compile it with target=torch.taper.get_target()"});
    runtime::Expected<std::vector<runtime::Result>> results = [&] {
      nb::gil_scoped_release release;
      return program->run(arguments.getViews(), threads, seed, {},
                          {arguments.getStream(), keepsResults});
    }();
    if (results.failed())
      raiseError(results.error());

    nb::list objects;
    for (size_t i = 0; i < results->size(); ++i)
      if (!signature.outputs[i].updates)
        objects.append(wrapResult(signature.outputs[i],
                                  std::move((*results)[i]), library));
    return objects;
  }

  ProgramPointer program;
};

} // namespace

static std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static nb::list listSpecs(std::span<const runtime::TensorSpec> specs) {
  nb::list items;
  for (const runtime::TensorSpec &spec : specs) {
    nb::list sizes;
    for (int64_t size : spec.sizes)
      sizes.append(size == runtime::kDynamicSize ? nb::none() : nb::cast(size));
    items.append(
        nb::make_tuple(nb::bytes(spec.name.data(), spec.name.size()),
                       getName(spec.dtype), nb::tuple(sizes), spec.isScalar,
                       spec.updates ? nb::cast(*spec.updates) : nb::none()));
  }
  return items;
}

static void save(const Executable &self, const nb::bytes &path,
                 const nb::bytes &structure, const nb::bytes &otherCode) {
  std::string file = toString(path), text = toString(structure),
              code = toString(otherCode);
  runtime::Status status = [&] {
    nb::gil_scoped_release release;
    return runtime::saveProgram(*self.program, text, file, code);
  }();
  if (status.failed())
    raiseError(status.error());
}

static nb::tuple load(const nb::bytes &path, bool maps, bool verifies,
                      const std::string &target) {
  std::string file = toString(path);
  runtime::Expected<runtime::SavedProgram> saved = [&] {
    nb::gil_scoped_release release;
    using enum runtime::Weights;
    return runtime::loadProgram(file,
                                !maps      ? Copied
                                : verifies ? MappedAndChecked
                                           : Mapped,
                                target);
  }();
  if (saved.failed())
    raiseError(saved.error());
  return nb::make_tuple(
      wrapProgram(saved->program),
      nb::bytes(saved->structure.data(), saved->structure.size()));
}

/// Its full name, and null; or else null, and why it cannot be used.
static nb::tuple openTarget(const std::string &target) {
  runtime::Expected<runtime::Gpu *> gpu = [&] {
    nb::gil_scoped_release release;
    return runtime::Gpu::open(target);
  }();
  if (!gpu.failed())
    return nb::make_tuple((*gpu)->getTarget(), nb::none());
  const std::string &reason = gpu.error().message;
  return nb::make_tuple(nb::none(), nb::bytes(reason.data(), reason.size()));
}

static nb::list listGpus() {
  nb::list items;
  for (const runtime::Gpu *gpu : runtime::Gpu::list()) {
    const runtime::GpuInfo &info = gpu->getInfo();
    items.append(nb::make_tuple(
        gpu->getTarget(), nb::bytes(info.name.data(), info.name.size()),
        info.memoryBytes, info.hasFloat16, info.hasFloat64));
  }
  return items;
}

static bool startProfile() {
  runtime::Profile *&profile = runtime::getThreadProfile();
  if (profile)
    return false;
  profile = new runtime::Profile;
  return true;
}

static nb::list stopProfile() {
  std::unique_ptr<runtime::Profile> profile(
      std::exchange(runtime::getThreadProfile(), nullptr));
  if (!profile)
    raiseError({"a profile must end on the thread that began it"});
  nb::list records;
  for (const auto &[site, operations, bytes, start, end] : *profile) {
    nb::list texts;
    for (const std::string &text :
         {site.kernel, site.operatorName, site.modulePath, site.position})
      texts.append(nb::bytes(text.data(), text.size()));
    records.append(nb::make_tuple(texts, operations, bytes, start, end));
  }
  return records;
}

NB_MODULE(_runtime, module) {
  // Programs that live until the interpreter ends are no leak.
  nb::set_leak_warnings(false);
  nb::class_<Executable>(module, "Executable")
      .def(nb::init<nb::handle>())
      .def("run", &Executable::run, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg("seed") = nb::none())
      .def("takes_seed",
           [](const Executable &self) {
             return self.program->getSignature().seedPosition.has_value();
           })
      .def("target",
           [](const Executable &self) {
             return nameTarget(self.program->getGpu());
           })
      .def("save", &save)
      .def("inputs",
           [](const Executable &self) {
             return listSpecs(self.program->getSignature().inputs);
           })
      .def("outputs", [](const Executable &self) {
        return listSpecs(self.program->getSignature().outputs);
      });
  module.def("load", &load);
  module.def("open_target", &openTarget);
  module.def("list_gpus", &listGpus);
  module.def("start_profile", &startProfile);
  module.def("stop_profile", &stopProfile);
  module.def("default_threads", &runtime::getDefaultThreads);
  module.attr("MOST_THREADS") = runtime::kMostThreads;
}
