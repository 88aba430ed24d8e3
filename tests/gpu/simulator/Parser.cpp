// Reads PTX. Whatever it does not know is an error.
#include "tests/gpu/simulator/Simulator.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <unordered_map>
#include <utility>

namespace simulator {
namespace {

class Parser {
public:
  Parser(const char *text, Program &program) : rest(text), program(program) {
    take();
  }
  void parseModule(int capability);

private:
  struct Symbol {
    bool isVariable;
    /// A slot, or a variable's number.
    size_t number;
  };

  void check(bool condition, const char *what, const std::string &name = "") {
    if (!condition)
      throw Failure{CUDA_ERROR_INVALID_PTX,
                    "line " + std::to_string(line) + ": " + what + " " + name};
  }
  std::string take();
  bool accept(const char *text) { return token == text && (take(), true); }
  void expect(const char *text) { check(accept(text), "expected", text); }
  uint64_t parseNumber();
  Symbol lookUp(const std::string &name);
  uint32_t addSlot(uint64_t value) {
    function->slots.push_back(value);
    return function->slots.size() - 1;
  }
  uint32_t parseValue();
  size_t parseVariable();
  std::vector<size_t> parseList(bool declares);
  void parseFunction();
  void parseRegisters();
  void parseCall(Instruction &instruction);
  void parseStatement();

  const char *rest;
  std::string token;
  int line = 1;
  Program &program;
  Function *function = nullptr;
  std::vector<std::unordered_map<std::string, Symbol>> scopes{1};
  std::map<uint64_t, uint32_t> constants;
  std::map<std::string, size_t> labels;
  std::map<size_t, std::string> branches;
};

} // namespace

std::string Parser::take() {
  for (;;) {
    if (rest[0] == '/' && rest[1] == '/')
      rest += std::strcspn(rest, "\n");
    if (!std::isspace(uint8_t(*rest)))
      break;
    line += *rest++ == '\n';
  }
  const char *start = rest;
  while (std::isalnum(uint8_t(*rest)) || (*rest && std::strchr("_$%.", *rest)))
    ++rest;
  if (rest == start && *rest)
    ++rest;
  return std::exchange(token, std::string(start, rest));
}

uint64_t Parser::parseNumber() {
  bool negative = accept("-");
  std::string text = take();
  bool isFloat = text.starts_with("0f") || text.starts_with("0d");
  char *end;
  uint64_t value = std::strtoull(&text[isFloat * 2], &end, isFloat * 16);
  check(!text.empty() && !end[*end == 'U'], "expected a number, not", text);
  return negative ? -value : value;
}

Parser::Symbol Parser::lookUp(const std::string &name) {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
    if (auto found = scope->find(name); found != scope->end())
      return found->second;
  check(false, "unknown name", name);
  return {};
}

uint32_t Parser::parseValue() {
  uint64_t value;
  if (token == "-" || std::isdigit(uint8_t(token[0])))
    value = parseNumber();
  else if (Symbol symbol = lookUp(take()); symbol.isVariable)
    value = program.variables[symbol.number].address;
  else
    return symbol.number;
  uint32_t &slot = constants[value];
  return slot ? slot : slot = addSlot(value);
}

size_t Parser::parseVariable() {
  const char *spaces[] = {".global", ".const", ".shared", ".local", ".param"};
  auto space = Space(1 + std::ranges::find(spaces, token) - spaces);
  check(space <= Space::Param, "unknown directive", take());
  uint64_t alignment = accept(".align") ? parseNumber() : 0;
  uint64_t element = token[0] == '.' ? parseType(take().substr(1)).bits / 8 : 0;
  check(element, "expected a type");
  if (accept(".ptr")) {
    accept(".global");
    if (accept(".align"))
      parseNumber();
  }
  // It gets no more alignment than it asks for.
  size_t number = program.variables.size();
  Variable variable{take(), space,
                    ((number + 1) << kVariableShift) +
                        std::max(alignment, element),
                    element, function};
  if (accept("[")) {
    variable.size *= parseNumber();
    expect("]");
  }
  check(variable.size < 1 << (kVariableShift - 1), "too large:", variable.name);
  if (space < Space::Shared) {
    if (accept("=")) {
      bool braced = accept("{");
      do
        for (uint64_t value = parseNumber(), n = 0; n < element; ++n)
          variable.data.push_back(value >> 8 * n);
      while (braced && accept(","));
      if (braced)
        expect("}");
    }
    variable.data.resize(variable.size);
  }
  scopes.back()[variable.name] = {true, number};
  program.variables.push_back(std::move(variable));
  return number;
}

std::vector<size_t> Parser::parseList(bool declares) {
  std::vector<size_t> variables;
  if (!accept("(") || accept(")"))
    return variables;
  do {
    Symbol symbol = declares ? Symbol{true, parseVariable()} : lookUp(take());
    check(symbol.isVariable &&
              program.variables[symbol.number].space == Space::Param,
          "expected a .param");
    variables.push_back(symbol.number);
  } while (accept(","));
  expect(")");
  return variables;
}

void Parser::parseRegisters() {
  check(token[0] == '.' && parseType(take().substr(1)).bits, "expected a type");
  constexpr uint64_t kUnset = kPoison * 0x0101010101010101;
  do {
    std::string name = take();
    if (!accept("<")) {
      scopes.back()[name] = {false, addSlot(kUnset)};
      continue;
    }
    for (uint64_t n = 0, count = parseNumber(); n < count; ++n)
      scopes.back()[name + std::to_string(n)] = {false, addSlot(kUnset)};
    expect(">");
  } while (accept(","));
}

void Parser::parseCall(Instruction &instruction) {
  Function::Call call;
  call.variables.results = parseList(false);
  accept(",");
  auto found = program.functions.find(token);
  check(found != program.functions.end(), "unknown function", take());
  call.callee = &found->second;
  accept(",");
  call.variables.parameters = parseList(false);
  auto match = [&](const std::vector<size_t> &a, const std::vector<size_t> &b) {
    auto size = [&](size_t number) { return program.variables[number].size; };
    return std::ranges::equal(a, b, {}, size, size);
  };
  const Function::Signature &wanted = call.callee->signature;
  check(call.callee != function &&
            match(call.variables.results, wanted.results) &&
            match(call.variables.parameters, wanted.parameters),
        "recursive or mismatched call of", found->first);
  instruction.control = Instruction::Call;
  instruction.offset = function->calls.size();
  function->calls.push_back(std::move(call));
}

void Parser::parseStatement() {
  if (token[0] == '.') {
    if (accept(".reg"))
      parseRegisters();
    else if (accept(".pragma"))
      while (token != ";" && !take().empty()) {
      }
    else
      parseVariable();
    return expect(";");
  }
  Instruction instruction;
  instruction.line = line;
  if (accept("@")) {
    instruction.negated = accept("!");
    instruction.guard = parseValue();
  }
  std::string opcode = take(), shape;
  if (accept(":"))
    return check(labels.emplace(opcode, function->code.size()).second,
                 "repeated label", opcode);
  if (opcode == "bra" || opcode == "bra.uni") {
    instruction.control = Instruction::Branch;
    branches[function->code.size()] = take();
  } else if (opcode == "call" || opcode == "call.uni") {
    parseCall(instruction);
  } else {
    size_t count = 0;
    auto add = [&] {
      check(count < instruction.operands.size(), "too many operands");
      instruction.operands[count++] = parseValue();
    };
    for (bool more = token != ";"; more; more = accept(",")) {
      if (accept("[")) {
        add();
        instruction.offset = accept("+") ? parseNumber() : 0;
        expect("]");
        shape += 'a';
      } else if (size_t first = count; accept("{")) {
        do
          add();
        while (accept(","));
        expect("}");
        shape += char('0' + count - first);
      } else {
        add();
        shape += 'r';
      }
    }
    check(decode(opcode, shape, instruction), "unknown instruction", opcode);
  }
  expect(";");
  function->code.push_back(instruction);
}

void Parser::parseFunction() {
  bool isKernel = take() == ".entry";
  scopes.emplace_back();
  std::vector<size_t> results = parseList(true);
  function = &program.functions[token];
  check(function->code.empty(), "repeated function", token);
  function->name = take();
  function->isKernel = isKernel;
  function->signature = {results, parseList(true)};
  while (token[0] == '.') {
    if (accept(".reqntid")) {
      function->requiredBlock = {unsigned(parseNumber()), 1, 1};
      for (int axis = 1; axis < 3 && accept(","); ++axis)
        function->requiredBlock[axis] = parseNumber();
    } else {
      check(accept(".minnctapersm") || accept(".maxnreg"), "unknown directive",
            token);
      parseNumber();
    }
  }
  if (!accept(";")) {
    expect("{");
    function->slots.assign(kFixedSlots, 1);
    for (scopes.emplace_back(); scopes.size() > 2;) {
      if (accept("{"))
        scopes.emplace_back();
      else if (accept("}"))
        scopes.pop_back();
      else
        parseStatement();
    }
    // The default instruction returns.
    function->code.emplace_back();
    for (auto &[at, label] : branches) {
      check(labels.contains(label), "unknown label", label);
      function->code[at].offset = labels[label];
    }
    uint64_t shared = 0;
    for (const Variable &variable : program.variables)
      if (variable.owner == function && variable.space == Space::Shared)
        shared += variable.size;
    check(shared <= kMostSharedBytes, "too much shared memory");
  }
  scopes.pop_back();
  constants.clear();
  labels.clear();
  branches.clear();
  function = nullptr;
}

void Parser::parseModule(int capability) {
  expect(".version");
  require(std::strtol(take().c_str(), nullptr, 10) <= 9,
          CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          ".version is later than the driver's");
  expect(".target");
  check(token.starts_with("sm_") &&
            std::strtol(&token[3], nullptr, 10) <= capability,
        "the device cannot run", token);
  take();
  expect(".address_size");
  expect("64");

  scopes[0] = {{"_", {false, kSink}}, {"%laneid", {false, kLane}}};
  size_t slot = kThreadId;
  for (std::string name : {"%tid.", "%ntid.", "%ctaid.", "%nctaid."})
    for (char axis : {'x', 'y', 'z'})
      scopes[0][name + axis] = {false, slot++};

  while (!token.empty()) {
    bool isExtern = accept(".extern");
    if (!accept(".visible"))
      accept(".weak");
    if (token == ".entry" || token == ".func") {
      parseFunction();
    } else {
      check(!isExtern, "unresolved extern variable");
      parseVariable();
      expect(";");
    }
  }
  for (auto &[name, declared] : program.functions)
    check(!declared.code.empty(), "unresolved extern function", name);
}

void parse(const char *text, int capability, Program &program) {
  Parser(text, program).parseModule(capability);
}

} // namespace simulator
