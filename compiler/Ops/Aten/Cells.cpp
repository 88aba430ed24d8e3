// The pointwise half of LSTM and GRU cells, which PyTorch asks of every device
// but the CPU. Only the gradients read a workspace, so its layout is free.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

using MaybeTensor = optional<Tensor>;

static Tensor sigmoid(const Tensor &x) { return call("aten.sigmoid", x); }

/// Cuts (batch, count * width) into `count` tensors of `shape`.
static Tensors splitGates(const Tensor &gates, const Shape &shape,
                          int64_t count, const MaybeTensor &bias = {}) {
  require(shape.size() == 2, "the state must have 2 dims, but is {0}", shape);
  Shape whole = {shape[0], shape[1] * count};
  require(sameShape(gates.shape(), whole),
          "the gates must have the shape {0}, but have {1}", whole,
          gates.shape());
  Tensor all = refine(widen(gates), whole);
  if (bias)
    all = all + reshape(widen(*bias), {whole[1]});
  Tensors parts;
  for (int64_t i = 0; i < count; ++i)
    parts.push_back(slice(all, 1, shape[1] * i, shape[1]));
  return parts;
}

/// The hidden state, the cells and the workspace.
static tuple<Tensor, Tensor, Tensor> lstmCell(Tensor fromInput,
                                              Tensor fromHidden, Tensor cells,
                                              MaybeTensor inputBias,
                                              MaybeTensor hiddenBias) {
  Tensors x = splitGates(fromInput, cells.shape(), 4, inputBias);
  Tensors h = splitGates(fromHidden, cells.shape(), 4, hiddenBias);
  Tensor in = sigmoid(x[0] + h[0]), keep = sigmoid(x[1] + h[1]);
  Tensor fresh = tanh(x[2] + h[2]), out = sigmoid(x[3] + h[3]);
  Tensor next = keep * widen(cells) + in * fresh;
  DType dtype = fromInput.dtype();
  return {(out * tanh(next)).to(dtype), next.to(dtype),
          concat({in, keep, fresh, out}, 1).to(dtype)};
}

/// The gradients of the gates, of the cells before and of either bias.
static tuple<Tensor, Tensor, Tensor>
lstmCellBackward(MaybeTensor gradHidden, MaybeTensor gradCells, Tensor cells,
                 Tensor next, Tensor workspace, Unused hasBias) {
  Tensors gates = splitGates(workspace, cells.shape(), 4);
  const Tensor &in = gates[0], &keep = gates[1], &fresh = gates[2],
               &out = gates[3];
  Tensor squashed = tanh(widen(next)),
         zero = full(cells.shape(), 0, in.dtype());
  Tensor h = widen(gradHidden.value_or(zero));
  Tensor c =
      widen(gradCells.value_or(zero)) + h * out * (1 - squashed * squashed);
  Tensor grad =
      concat({c * fresh * in * (1 - in), c * widen(cells) * keep * (1 - keep),
              c * in * (1 - fresh * fresh), h * squashed * out * (1 - out)},
             1);
  DType dtype = workspace.dtype();
  return {grad.to(dtype), (c * keep).to(dtype), sum(grad, {0}).to(dtype)};
}

/// The hidden state and the workspace.
static tuple<Tensor, Tensor> gruCell(Tensor fromInput, Tensor fromHidden,
                                     Tensor hidden, MaybeTensor inputBias,
                                     MaybeTensor hiddenBias) {
  Tensors x = splitGates(fromInput, hidden.shape(), 3, inputBias);
  Tensors h = splitGates(fromHidden, hidden.shape(), 3, hiddenBias);
  Tensor reset = sigmoid(x[0] + h[0]), keep = sigmoid(x[1] + h[1]);
  Tensor fresh = tanh(x[2] + reset * h[2]), change = widen(hidden) - fresh;
  DType dtype = fromInput.dtype();
  return {(fresh + keep * change).to(dtype),
          concat({reset, keep, fresh, change, h[2]}, 1).to(dtype)};
}

/// The gradients of both gates, of the state before and of both biases.
static tuple<Tensor, Tensor, Tensor, Tensor, Tensor>
gruCellBackward(Tensor gradHidden, Tensor workspace, Unused hasBias) {
  Tensors saved = splitGates(workspace, gradHidden.shape(), 5);
  const Tensor &reset = saved[0], &keep = saved[1], &fresh = saved[2];
  Tensor grad = widen(gradHidden);
  Tensor gradFresh = grad * (1 - keep) * (1 - fresh * fresh);
  Tensor gradReset = gradFresh * saved[4] * reset * (1 - reset);
  Tensor gradKeep = grad * saved[3] * keep * (1 - keep);
  Tensor x = concat({gradReset, gradKeep, gradFresh}, 1);
  Tensor h = concat({gradReset, gradKeep, gradFresh * reset}, 1);
  DType dtype = workspace.dtype();
  return {x.to(dtype), h.to(dtype), (grad * keep).to(dtype),
          sum(x, {0}).to(dtype), sum(h, {0}).to(dtype)};
}

void addCells(OpTable &ops) {
  ops.define("aten._thnn_fused_lstm_cell", lstmCell);
  ops.define("aten._thnn_fused_lstm_cell_backward_impl", lstmCellBackward);
  ops.define("aten._thnn_fused_gru_cell", gruCell);
  ops.define("aten._thnn_fused_gru_cell_backward", gruCellBackward);
}

} // namespace taper::ops
