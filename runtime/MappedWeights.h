// A program's weights that stay in its file.
#pragma once

#include "runtime/File.h"

namespace taper::runtime {

/// Another process may write into the file, which would change the results
/// without a word. So this keeps the file open, to notice that.
class MappedWeights {
public:
  /// Where they lie in the file, and the checksum that they should have.
  struct Extent {
    uint64_t offset, bytes, checksum;
  };

  static Expected<std::unique_ptr<MappedWeights>> map(InputFile file,
                                                      Extent extent);

  const char *data() const { return pages.data() + extent.offset; }
  /// Reads them all.
  bool areIntact() const;
  /// Reads them only if the file's size or time has changed.
  Status checkUnchanged() const;
  Error describeChange() const;

private:
  MappedWeights(InputFile file, Pages pages, Extent extent)
      : file(std::move(file)), pages(std::move(pages)), extent(extent),
        stamp(this->file.getStampWhenOpened()) {}

  InputFile file;
  Pages pages;
  Extent extent;
  mutable std::atomic<uint64_t> stamp;
};

} // namespace taper::runtime
