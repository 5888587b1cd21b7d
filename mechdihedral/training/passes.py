"""The tuned forward and backward pass of each architecture: the hooked model's function, with less work.

Whatever depends on one token alone is computed once a token, and a transformer's last block runs at the
last position only.
"""

from typing import Any

import torch
from torch import Tensor

from mechdihedral.training import operations
from mechdihedral.training.batches import Batch
from mechdihedral.training.operations import Back, Rows
from mechdihedral.training.parameters import Parameters


class Pass:
    """Computes `logits`; `backward` then fills every gradient in `parameters`."""

    def __init__(self, parameters: Parameters, batch: Batch) -> None:
        self.slots, self.architecture, self.length = parameters.slots, parameters.architecture, parameters.length
        self.batch = batch
        self.tape: list[Back] = []
        self.logits: Tensor = getattr(self, f"_{self.architecture.kind}")()

    def backward(self) -> None:
        _unwind(self.tape, operations.cross_entropy_gradient(self.logits, self.batch))

    def _record(self, operation: Any, *arguments: Any) -> Rows:
        output, back = operation(*arguments)
        self.tape.append(back)
        return output

    def _dense(self, inputs: Rows, module: str, suffix: str = "in") -> Rows:
        weight, bias = self.slots[f"{module}.W_{suffix}"], self.slots[f"{module}.b_{suffix}"]
        return self._record(operations.dense, inputs, weight, bias)

    def _activate(self, pre: Rows) -> Rows:
        return self._record(operations.activate, pre, self.architecture.activation)

    def _mlp(self) -> Rows:
        hidden = self._activate(self._record(operations.look_up, self._record(self._factor_tables), self.batch))
        for layer in range(1, self.architecture.layers):
            hidden = self._activate(self._dense(hidden, f"blocks.{layer}.mlp"))
        return self._dense(hidden, "unembed", "U")

    def _factor_tables(self) -> tuple[Rows, Back]:
        """Each token's share of the first preactivations, for each factor. The first factor carries the bias."""
        embed, weight, bias = (self.slots[name] for name in ("embed.W_E", "blocks.0.mlp.W_in", "blocks.0.mlp.b_in"))
        embeddings, matrices = embed.value.flatten(0, 1), weight.value.flatten(0, 1)
        seeds, order, width = embed.value.shape[0], embeddings.shape[1], matrices.shape[2]
        table = torch.bmm(embeddings, matrices).view(seeds, -1, width)
        table[:, :order].add_(bias.value)

        def back(grad: Rows) -> Rows:
            torch.sum(grad[:, :order], 1, keepdim=True, out=bias.grad)
            parts = grad.view(-1, order, width)
            torch.bmm(embeddings.mT, parts, out=weight.grad.flatten(0, 1))
            torch.bmm(parts, matrices.mT, out=embed.grad.flatten(0, 1))
            return grad

        return table, back

    def _rnn(self) -> Rows:
        embed = self.slots["embed.W_E"]
        self.tape.append(embed.grad.copy_)
        hidden = embed.value
        for layer in range(self.architecture.layers):
            module = f"blocks.{layer}.mlp"
            drive = self._dense(hidden, module)
            if layer == 0:
                drive = self._record(operations.look_up, drive, self.batch)
            recurrent = self.slots[f"{module}.W_rec"]
            hidden = self._record(operations.recur, drive, recurrent, self.length, self.architecture.activation)
        return self._dense(self._record(operations.last_position, hidden, self.length), "unembed", "U")

    def _transformer(self) -> Rows:
        stream = self.slots["embed.W_E"].value  # a row for each token and each position, until the first block
        self.tape.append(self.slots["embed.W_E"].grad.copy_)
        for block in range(self.architecture.layers):
            stream = self._residual(stream, self._skip, self._attention, block)
            stream = self._residual(stream, lambda inputs, _: inputs, self._feed_forward, block)
        return self._dense(stream, "unembed", "U")

    def _residual(self, stream: Rows, skip: Any, branch: Any, block: int) -> Rows:
        outer, self.tape = self.tape, []
        skipped = skip(stream, block)
        skip_tape, self.tape = self.tape, []
        output = branch(stream, block).add_(skipped)
        branch_tape, self.tape = self.tape, outer
        outer.append(lambda grad: _unwind(branch_tape, grad).add_(_unwind(skip_tape, grad)))
        return output

    def _skip(self, stream: Rows, block: int) -> Rows:
        if block == 0:
            stream = self._record(operations.look_up, stream, self.batch)
        if block == self.architecture.layers - 1:
            stream = self._record(operations.last_position, stream, self.length)
        return stream

    def _attention(self, stream: Rows, block: int) -> Rows:
        qkv = self._record(self._project, stream, block)
        if block == 0:
            qkv = self._record(operations.look_up, qkv, self.batch)
        queries = 1 if block == self.architecture.layers - 1 else self.length
        mixed = self._record(operations.attend, qkv, self.length, self.architecture.heads, queries)
        return self._dense(mixed, f"blocks.{block}.attn", "O")

    def _project(self, stream: Rows, block: int) -> tuple[Rows, Back]:
        """Q, K and V. In the first block only the positions' rows take the bias, so that a sum holds it once."""
        weight, bias = self.slots[f"blocks.{block}.attn.W_QKV"], self.slots[f"blocks.{block}.attn.b_QKV"]
        biased = -self.length if block == 0 else 0
        qkv = torch.bmm(stream, weight.value.mT)
        qkv[:, biased:].add_(bias.value)

        def back(grad: Rows) -> Rows:
            torch.sum(grad[:, biased:], 1, keepdim=True, out=bias.grad)
            torch.bmm(grad.mT, stream, out=weight.grad)
            return torch.bmm(grad, weight.value)

        return qkv, back

    def _feed_forward(self, stream: Rows, block: int) -> Rows:
        module = f"blocks.{block}.mlp"
        hidden = self._activate(self._dense(stream, module))
        for deeper in range(self.architecture.mlp_layers - 1):
            hidden = self._activate(self._dense(hidden, f"{module}.deeper.{deeper}"))
        return self._dense(hidden, module, "out")


def _unwind(tape: list[Back], grad: Tensor) -> Tensor:
    while tape:  # popping frees each step's tensors at once; the closures would otherwise wait for the collector
        grad = tape.pop()(grad)
    return grad
