"""The tuned forward and backward pass of each architecture: the hooked model's function, with less work.

Whatever depends on one token alone is computed once for each token in the batch, and a transformer's last block runs
at the last position only.
"""

from collections.abc import Callable
from typing import Any

from mechdihedral.training import operations
from mechdihedral.training.batches import Batch, Indices
from mechdihedral.training.operations import Back, Rows
from mechdihedral.training.parameters import Parameters
from mechdihedral.training.program import Program

Branch = Callable[[Rows, int], Rows]


class Pass:
    """For batches of the same sizes as `example`, and for as long as `parameters` keeps its buffers."""

    def __init__(self, parameters: Parameters, example: Batch, *, backward: bool, numpy_products: bool) -> None:
        self.slots, self.architecture, self.length = parameters.slots, parameters.architecture, parameters.length
        self._buffer = example.indices.clone()
        self.indices = Indices(*self._buffer.split(example.sizes))
        self.program = Program(numpy_products)
        self.tape: list[Back] = []
        embeddings = self._record(operations.embed, self.slots["embed.W_E"], self.indices)
        self.logits = self._dense(getattr(self, f"_{self.architecture.kind}")(embeddings), "unembed", "U")
        if backward:
            _unwind(self.tape, operations.cross_entropy_gradient(self.program, self.logits, self.indices))

    def __call__(self, batch: Batch) -> Rows:
        """The logits. A backward pass also fills every gradient in the parameters."""
        self._buffer.copy_(batch.indices)
        self.program.run()
        return self.logits

    def _record(self, operation: Callable[..., tuple[Rows, Back]], *arguments: Any) -> Rows:
        output, back = operation(self.program, *arguments)
        self.tape.append(back)
        return output

    def _dense(self, inputs: Rows, module: str, suffix: str = "in", biased: slice = slice(None)) -> Rows:
        weight, bias = self.slots[f"{module}.W_{suffix}"], self.slots[f"{module}.b_{suffix}"]
        return self._record(operations.dense, inputs, weight, bias, biased)

    def _activate(self, pre: Rows) -> Rows:
        return self._record(operations.activate, pre, self.architecture.activation)

    def _look_up(self, table: Rows) -> Rows:
        return self._record(operations.look_up, table, self.indices)

    def _mlp(self, embeddings: Rows) -> Rows:
        first_factor = slice(embeddings.shape[1] // self.length)  # carries the bias, so that a sum holds it once
        hidden = self._activate(self._look_up(self._dense(embeddings, "blocks.0.mlp", biased=first_factor)))
        for layer in range(1, self.architecture.layers):
            hidden = self._activate(self._dense(hidden, f"blocks.{layer}.mlp"))
        return hidden

    def _rnn(self, hidden: Rows) -> Rows:
        for layer in range(self.architecture.layers):
            module = f"blocks.{layer}.mlp"
            drive = self._dense(hidden, module)
            if layer == 0:
                drive = self._look_up(drive)
            recurrent = self.slots[f"{module}.W_rec"]
            hidden = self._record(operations.recur, drive, recurrent, self.length, self.architecture.activation)
        return self._record(operations.last_position, hidden, self.length)

    def _transformer(self, stream: Rows) -> Rows:
        """Until the first block's look-ups, `stream` has a row for each token and then for each position."""
        for block in range(self.architecture.layers):
            stream = self._residual(stream, self._skip, self._attention, block)
            stream = self._residual(stream, lambda inputs, _: inputs, self._feed_forward, block)
        return stream

    def _residual(self, stream: Rows, skip: Branch, branch: Branch, block: int) -> Rows:
        outer, self.tape = self.tape, []
        skipped = skip(stream, block)
        skip_tape, self.tape = self.tape, []
        output = branch(stream, block)
        branch_tape, self.tape = self.tape, outer
        program = self.program
        program.call(output.add_, skipped)

        def back(grad: Rows) -> Rows:
            total = _unwind(branch_tape, grad)
            program.call(total.add_, _unwind(skip_tape, grad))
            return total

        outer.append(back)
        return output

    def _skip(self, stream: Rows, block: int) -> Rows:
        if block == 0:
            stream = self._look_up(stream)
        if block == self.architecture.layers - 1:
            stream = self._record(operations.last_position, stream, self.length)
        return stream

    def _attention(self, stream: Rows, block: int) -> Rows:
        module = f"blocks.{block}.attn"
        if block == 0:  # the positions' rows carry the bias, so that a sum holds it once
            qkv = self._look_up(self._dense(stream, module, "QKV", biased=slice(-self.length, None)))
        else:
            qkv = self._dense(stream, module, "QKV")
        queries = 1 if block == self.architecture.layers - 1 else self.length
        mixed = self._record(operations.attend, qkv, self.length, self.architecture.heads, queries)
        return self._dense(mixed, module, "O")

    def _feed_forward(self, stream: Rows, block: int) -> Rows:
        module = f"blocks.{block}.mlp"
        hidden = self._activate(self._dense(stream, module))
        for deeper in range(self.architecture.mlp_layers - 1):
            hidden = self._activate(self._dense(hidden, f"{module}.deeper.{deeper}"))
        return self._dense(hidden, module, "out")


def _unwind(tape: list[Back], grad: Rows) -> Rows:
    for back in reversed(tape):
        grad = back(grad)
    return grad
