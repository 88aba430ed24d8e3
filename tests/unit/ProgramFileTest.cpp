#include "runtime/ProgramFile.h"

#include "runtime/Checksum.h"
#include "runtime/Encoding.h"
#include "runtime/File.h"
#include "runtime/include/taper.h"
#include "tests/unit/Support.h"

#include <csignal>
#include <sys/resource.h>

namespace taper::runtime {
namespace {

void addConstant(TaperCall *call, const TaperInput *inputs,
                 const void *const *constants) {
  auto *sum = static_cast<float *>(taper_rt_result(call, 0, inputs[0].sizes));
  for (int64_t i = 0; i < inputs[0].sizes[0]; ++i)
    sum[i] = static_cast<const float *>(inputs[0].data)[i] +
             *static_cast<const float *>(constants[1]);
}

class ProgramFile : public testing::Test {
protected:
  // Where docs/programs.md puts them.
  static constexpr size_t kVersion = 8, kTableChecksum = 24, kTable = 32,
                          kTableBytes = 96;

  ProgramFile() {
    code.constantBytes = {1, 4};
    code.messages = {"unused"};
    program = *Program::create(code);
    Pages constants = std::move(*Pages::allocate(128));
    reinterpret_cast<float &>(constants.data()[64]) = 10;
    EXPECT_FALSE(program->placeConstants(std::move(constants), 0).failed());
    EXPECT_EQ(getMessage(saveProgram(*program, "tree", path)), "success");
    bytes = *readFile(path);
  }

  /// What is wrong with a file that holds `contents`.
  std::string load(const std::string &contents) {
    folder.write("model.taper", contents);
    std::string message = getMessage(loadProgram(path));
    std::string prefix = "cannot load '" + path + "': ";
    return message.starts_with(prefix) ? message.substr(prefix.size())
                                       : message;
  }

  void sealTable() {
    uint64_t sum = checksum(bytes.substr(kTable, kTableBytes));
    std::memcpy(&bytes[kTableChecksum], &sum, sizeof sum);
  }

  ProgramCode code = makeCode(
      {{makeSpec("x", {kDynamicSize})}, {makeSpec("y", {kDynamicSize})}},
      addConstant);
  std::shared_ptr<Program> program;
  TemporaryFolder folder;
  std::string path = folder.path + "/model.taper";
  std::string bytes;
};

TEST_F(ProgramFile, HoldsTheWholeProgram) {
  Expected<SavedProgram> saved = loadProgram(path);
  ASSERT_EQ(getMessage(saved), "success");
  EXPECT_EQ(saved->structure, "tree");
  EXPECT_EQ(encodeCode(saved->program->getCode()), encodeCode(code));
  Floats x = {{2}, {1, 2}};
  EXPECT_EQ(getFloats(saved->program->run({{x.view()}}, 1)->front()),
            (std::vector<float>{11, 12}));
}

TEST_F(ProgramFile, NamesWhatIsWrong) {
  EXPECT_EQ(load(""), "the file is not a Taper program");
  EXPECT_EQ(load("PK\x03\x04 an archive"), "the file is not a Taper program");
  EXPECT_EQ(load(bytes.substr(0, 20)),
            "the file is truncated inside its header");
  EXPECT_EQ(load(bytes.substr(0, 4100)),
            "the file is truncated: it has 4100 bytes instead of 4224");
  bytes.back() = 1;
  EXPECT_EQ(load(bytes),
            "the file is damaged: the checksum of its weights is wrong");
  bytes[kVersion] = 2;
  EXPECT_EQ(load(bytes),
            "the file has format version 2, but this Taper reads version 1");
  EXPECT_EQ(getMessage(loadProgram(folder.path)),
            "cannot read '" + folder.path + "': it is not a regular file");
}

TEST_F(ProgramFile, NoticesDamageToAnyByteThatItReads) {
  size_t padding = bytes.find("tree") + 4;
  for (size_t i = 0; i < bytes.size(); i = i + 1 == padding ? 4096 : i + 1) {
    std::string damaged = bytes;
    damaged[i] ^= 0x10;
    ASSERT_NE(load(damaged), "success") << "byte " << i;
  }
}

TEST_F(ProgramFile, SkipsAnUnknownSectionUnlessItIsRequired) {
  size_t entry = bytes.find("TREE");
  bytes.replace(entry, 4, "NEXT");
  sealTable();
  EXPECT_EQ(load(bytes), "success");
  bytes[entry + 4] = 1;
  sealTable();
  EXPECT_EQ(load(bytes),
            "the file has a section 'NEXT' that needs a newer Taper");
}

TEST_F(ProgramFile, LetsARecordGrow) {
  std::string encoded = encodeCode(code);
  EXPECT_EQ(encodeCode(*decodeCode(encoded + "a later field")), encoded);
  // The constants and the sites take 4 words, and an empty `GpuCode` 13.
  Expected<ProgramCode> older =
      decodeCode(encoded.substr(0, encoded.size() - 17 * sizeof(int64_t)));
  EXPECT_EQ(older->messages, code.messages);
  EXPECT_TRUE(older->constantBytes.empty());
  EXPECT_EQ(getMessage(decodeCode(std::string(16, '\xff'))),
            "the program's description is malformed");
}

TEST_F(ProgramFile, RefusesCodeThatCannotRunHere) {
  code.image.relocations = {{2, "taper_rt_later"}};
  EXPECT_EQ(getMessage(Program::create(code)),
            "the program calls 'taper_rt_later', which this runtime does not "
            "provide");
  code.cpu.features = {"sse3", "avx1024"};
  EXPECT_EQ(getMessage(Program::create(code)),
            "the program needs CPU features that this processor lacks "
            "(avx1024); compile it again here");
  code.cpu.architecture = "aarch64";
  EXPECT_EQ(getMessage(Program::create(code)),
            "the program was compiled for aarch64, but this processor is "
            "x86_64; compile it again here");
}

TEST_F(ProgramFile, SurvivesAFailedSave) {
  rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  rlimit small = {1000, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  Status status = saveProgram(*program, "another", path);
  setrlimit(RLIMIT_FSIZE, &before);

  EXPECT_EQ(getMessage(status), "cannot write '" + path + "': File too large");
  EXPECT_EQ(*readFile(path), bytes);
  EXPECT_EQ(
      std::ranges::distance(std::filesystem::directory_iterator(folder.path)),
      1);
}

TEST_F(ProgramFile, IsSavedThroughALink) {
  std::string link = folder.path + "/latest";
  std::filesystem::create_symlink(path, link);
  EXPECT_FALSE(saveProgram(*program, "another", link).failed());
  EXPECT_EQ(loadProgram(path)->structure, "another");
}

TEST_F(ProgramFile, RunsThroughTheCApi) {
  EXPECT_EQ(taper_load((path + "~").c_str()), nullptr);
  EXPECT_EQ(taper_last_error(),
            "cannot read '" + path + "~': No such file or directory");
  TaperProgram *loaded = taper_load(path.c_str());
  ASSERT_EQ(taper_input_count(loaded), 1);
  ASSERT_EQ(taper_output_count(loaded), 1);
  EXPECT_STREQ(taper_output(loaded, 0)->name, "y");
  EXPECT_EQ(taper_input(loaded, 0)->sizes[0], -1);
  EXPECT_EQ(taper_input(loaded, 1), nullptr);

  float values[] = {1, 2};
  int64_t size = 2, backwards = -4;
  TaperTensor input = {&values[1], TAPER_FLOAT32, 1, &size, &backwards};
  TaperResults *results = taper_run(loaded, &input, 1, 0);
  const TaperTensor *sum = taper_result(results, 0);
  EXPECT_EQ(sum->sizes[0], 2);
  EXPECT_EQ(static_cast<float *>(sum->data)[1], 11);
  taper_free_results(results);

  input = {values, TAPER_UINT8, 1, &size, nullptr};
  EXPECT_EQ(taper_run(loaded, &input, 1, 0), nullptr);
  EXPECT_STREQ(taper_last_error(),
               "argument 'x': expected float32[?], but got uint8[2]");
  taper_free_program(loaded);
}

TEST_F(ProgramFile, LoadsFromMemory) {
  Pages pages = std::move(*Pages::allocate(bytes.size() + 1));
  bytes.copy(pages.data() + 1, bytes.size());
  EXPECT_EQ(taper_load_memory(pages.data() + 1, bytes.size(), 0), nullptr);
  EXPECT_EQ(taper_load_memory(pages.data() + 1, 99, TAPER_LOAD_COPY), nullptr);
  EXPECT_STREQ(taper_last_error(),
               "cannot load the program: the file is "
               "truncated: it has 99 bytes instead of 4224");
  EXPECT_EQ(taper_load_with(path.c_str(), 4), nullptr);
  TaperProgram *loaded =
      taper_load_memory(pages.data() + 1, bytes.size(), TAPER_LOAD_COPY);
  ASSERT_NE(loaded, nullptr);

  float values[] = {1, 2}, sums[2];
  int64_t size = 2;
  TaperTensor input = {values, TAPER_FLOAT32, 1, &size, nullptr};
  TaperResults *results = taper_run(loaded, &input, 1, 0);
  EXPECT_EQ(taper_copy_result(results, 0, sums, 7), nullptr);
  EXPECT_STREQ(taper_last_error(),
               "result 0 needs 8 bytes, but its destination has 7");
  EXPECT_EQ(taper_copy_result(results, 0, sums, sizeof sums), sums);
  EXPECT_EQ(sums[1], 12);
  taper_free_results(results);
  taper_free_program(loaded);
}

} // namespace
} // namespace taper::runtime
