"""The header of a library, and the C that joins it to the runtime's API.

Only the header has the model's names. The source numbers its parameters instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from taper.deploy.c_names import Scope, quote
from taper.program import TensorSpec

#: Each dtype's C type, and how many of those an element takes. Any other is a byte.
_TYPES = {
    "bool": ("bool", 1),
    **{
        f"{sign}int{bits}": (f"{sign}int{bits}_t", 1)
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "float16": ("uint16_t", 1),
    "bfloat16": ("uint16_t", 1),
    "float32": ("float", 1),
    "float64": ("double", 1),
    "complex32": ("uint16_t", 2),
    "complex64": ("float", 2),
    "complex128": ("double", 2),
}
#: What the source includes, from the folder that it is compiled in.
PROGRAM_FILE, STATE_FILE = "program.taper", "state.bin"

BANNER = "/* Written by Taper"

_HEADER = """\
{banner} for {machine}. It needs only the C library: link with -lm. */
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {prefix}_t {prefix}_t;

/* `threads` is 0 for the default. Returns NULL on failure. */
{prefix}_t *{prefix}_create(int threads);
void {prefix}_destroy({prefix}_t *model);

/* Why this thread's last failing call failed. */
const char *{prefix}_last_error(void);

/* Returns 0, or -1 on failure. Tensors are dense and row-major.
 * {sharing} */
int {prefix}_run(
{parameters});

#ifdef __cplusplus
}} /* extern "C" */
#endif

#endif
"""

_SOURCE = """\
#include "interface.h"
#include "taper.h"

#include <stdlib.h>
#include <string.h>

__asm__(".pushsection .rodata.taper, \\"a\\"\\n"
        ".balign 4096\\n"
        "program_bytes: .incbin \\"{program_file}\\"\\n"
        "state_bytes: .incbin \\"{state_file}\\"\\n"
        ".byte 0\\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char program_bytes[], state_bytes[];

struct {prefix}_t {{
  TaperProgram *program;
  int threads;
  char *state;
}};

static _Thread_local const char *own_error;

static int fail(const char *reason) {{
  own_error = reason;
  return -1;
}}

const char *{prefix}_last_error(void) {{ return own_error ? own_error : taper_last_error(); }}

void {prefix}_destroy({prefix}_t *model) {{
  if (!model)
    return;
  taper_free_program(model->program);
  free(model->state);
  free(model);
}}

{prefix}_t *{prefix}_create(int threads) {{
  if (threads < 0) {{
    fail("the number of threads is negative");
    return NULL;
  }}
  {prefix}_t *model = calloc(1, sizeof *model);
  if (!model || !(model->state = malloc({state_size} + 1))) {{
    fail("out of memory");
  }} else if (!(model->program = taper_load_memory(program_bytes, {program_size}, 0))) {{
    fail(NULL);
  }} else {{
    memcpy(model->state, state_bytes, {state_size});
    model->threads = threads;
    return model;
  }}
  {prefix}_destroy(model);
  return NULL;
}}

int {prefix}_run({parameters}) {{
  if (!model)
    return fail("the model is NULL");
{checks}
  TaperTensor inputs[] = {{
{inputs}
    {{0}}}};
  TaperResults *results = taper_run(model->program, inputs, {input_count}, model->threads);
  if (!results)
    return fail(NULL);
  int status = 0;
{collect}
  if (status) {{
{discard}
  }}
  taper_free_results(results);
  return status;
}}
"""


@dataclass(frozen=True)
class _Parameter:
    type: str
    #: In the header, and in the source.
    name: str
    local: str
    comment: str


@dataclass
class CInterface:
    """Of a program whose functions start with `prefix`."""

    prefix: str
    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    #: The buffers that follow the inputs, each with its offset in the state.
    state: Sequence[tuple[TensorSpec, int]]
    _scope: Scope = field(default_factory=Scope, init=False)
    _parameters: list[_Parameter] = field(default_factory=list, init=False)
    _lines: dict[str, list[str]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._lines = {part: [] for part in ("checks", "inputs", "collect", "discard")}
        name = self._scope.declare("model", "model")
        self._parameters.append(_Parameter(f"{self.prefix}_t *", name, "model", ""))
        for spec in self.inputs:
            self._add_input(spec)
        for spec, offset in self.state:
            self._pass(spec, f"model->state + {offset}", list(map(str, spec.shape)))
        for index, spec in enumerate(self.outputs):
            self._add_output(index, spec)

    def header(self, machine: str) -> str:
        *others, last = self._parameters
        lines = [_declare(each, ",") for each in others] + [_declare(last, "")]
        return _HEADER.format(
            prefix=self.prefix,
            banner=BANNER,
            guard=f"{self.prefix.upper()}_MODEL_H",
            machine=machine,
            sharing="Each model has its own state, so its calls must take turns."
            if self.state
            else "Threads may call one model at the same time.",
            parameters="\n".join(lines),
        )

    def source(self, program_size: int, state_size: int) -> str:
        return _SOURCE.format(
            prefix=self.prefix,
            program_file=PROGRAM_FILE,
            state_file=STATE_FILE,
            program_size=program_size,
            state_size=state_size,
            parameters=", ".join(each.type + each.local for each in self._parameters),
            input_count=len(self.inputs) + len(self.state),
            **{part: "\n".join(lines) for part, lines in self._lines.items()},
        )

    def _add(self, type: str, name: str, fallback: str, comment: str = "") -> _Parameter:
        local = f"p{len(self._parameters)}"
        self._parameters.append(
            _Parameter(type, self._scope.declare(name, fallback), local, comment)
        )
        return self._parameters[-1]

    def _add_sizes(self, type: str, tensor: _Parameter, spec: TensorSpec) -> dict[int, _Parameter]:
        return {
            axis: self._add(type, f"{tensor.name}_size{axis}", "size")
            for axis, size in enumerate(spec.shape)
            if size is None
        }

    def _pass(self, spec: TensorSpec, data: str, sizes: Sequence[str]) -> None:
        shape = f"(int64_t[]){{{', '.join(sizes)}}}" if sizes else "NULL"
        self._lines["inputs"].append(
            f"    {{(void *)({data}), TAPER_{spec.dtype.upper()}, {len(sizes)}, {shape}, NULL}},"
        )

    def _add_input(self, spec: TensorSpec) -> None:
        element, _ = _get_type(spec)
        if spec.is_scalar:
            number = self._add(f"{element} ", spec.name, "input", f"in: {quote(str(spec))}")
            return self._pass(spec, f"&{number.local}", [])
        role, qualifier = ("in and out", "") if spec.is_mutated else ("in", "const ")
        comment = f"{role}: {quote(str(spec))}"
        tensor = self._add(f"{qualifier}{element} *", spec.name, "input", comment)
        given = self._add_sizes("int64_t ", tensor, spec)
        sizes = [given[i].local if i in given else str(size) for i, size in enumerate(spec.shape)]
        self._pass(spec, tensor.local, sizes)

    def _add_output(self, index: int, spec: TensorSpec) -> None:
        element, parts = _get_type(spec)
        count = parts * math.prod(size for size in spec.shape if size is not None)
        size = f"sizeof({element}) * {count}"
        collect, comment = self._lines["collect"], f"out: {quote(str(spec))}"
        if None not in spec.shape:
            tensor = self._add(f"{element} *", spec.name, "output", comment)
            if count:
                self._require(tensor)
                collect.append(_copy(index, tensor.local, size))
            return
        tensor = self._add(f"{element} **", spec.name, "output", f"{comment}, for you to free()")
        self._require(tensor)
        self._lines["checks"].append(f"  *{tensor.local} = NULL;")
        for axis, each in self._add_sizes("int64_t *", tensor, spec).items():
            self._require(each)
            found = f"taper_result(results, {index})->sizes[{axis}]"
            collect.append(f"  *{each.local} = {found};")
            size += f" * {found}"
        collect += [
            f"  if (!(*{tensor.local} = malloc({size} + 1)))",
            '    status = fail("out of memory");',
            f"  else {_copy(index, f'*{tensor.local}', size)}",
        ]
        self._lines["discard"] += [f"    free(*{tensor.local});", f"    *{tensor.local} = NULL;"]

    def _require(self, pointer: _Parameter) -> None:
        self._lines["checks"].append(
            f"  if (!{pointer.local})\n    return fail(\"argument '{pointer.name}' is NULL\");"
        )


def _get_type(spec: TensorSpec) -> tuple[str, int]:
    return _TYPES.get(spec.dtype, ("uint8_t", 1))


def _copy(index: int, destination: str, size: str) -> str:
    return (
        f"  if (!taper_copy_result(results, {index}, {destination}, {size})) status = fail(NULL);"
    )


def _declare(parameter: _Parameter, separator: str) -> str:
    comment = f"    /* {parameter.comment} */\n" if parameter.comment else ""
    return f"{comment}    {parameter.type}{parameter.name}{separator}"
