#include "compiler/Ops/Onnx/Node.h"

#include <cstdio>
#include <cstdlib>

namespace taper::ops::onnx {

// Declared here, so that a new family rebuilds none of the others.
#define FAMILY(Name) void add##Name(Table &ops);
#include "compiler/Ops/Onnx/Families.def"

Table::Table() {
#define FAMILY(Name) add##Name(*this);
#include "compiler/Ops/Onnx/Families.def"
}

const Table &Table::get() {
  static const Table table;
  return table;
}

const Table::Entry *Table::find(std::string_view name) const {
  auto found = entries.find(name);
  return found == entries.end() ? nullptr : &found->second;
}

Strings Table::getNames() const {
  Strings names;
  for (const auto &entry : entries)
    names.push_back(entry.first);
  return names;
}

Operands Table::pack(const Tensor &result) { return {Operand(result)}; }

Operands Table::pack(const Tensors &results) {
  return {results.begin(), results.end()};
}

void Table::add(std::string_view name, Entry entry) {
  if (entries.emplace(name, std::move(entry)).second)
    return;
  // A fault in Taper's source, which any use of the table reveals.
  std::fprintf(stderr, "%s is defined twice\n", std::string(name).c_str());
  std::abort();
}

} // namespace taper::ops::onnx
