"""The tuned forward and backward pass of each architecture: the hooked model's function, with less work.

Whatever depends on one token alone is computed once for each token in the batch, and a transformer's last block runs
at the last position only.
"""

from collections.abc import Callable

import torch

from mechdihedral.training.tuned import operations
from mechdihedral.training.tuned.attention import attend
from mechdihedral.training.tuned.batches import Batch
from mechdihedral.training.tuned.operations import Back, Rows
from mechdihedral.training.tuned.parameters import Parameters, Slot
from mechdihedral.training.tuned.program import Program

Branch = Callable[[Rows, int], Rows]  # of the stream and the block


class Pass:
    """For batches of the same sizes as `example`, and for as long as `parameters` keeps its buffers.

    Args:
        parameters: Gives the weights, and takes the gradients.
        example: A batch.
        backward: Whether the pass also computes the gradients.
        numpy_matmul: Whether NumPy may do matrix products.
        precise: As the recipe's `precise_loss`.
        dtype: What it computes in. In any but float32 it works on copies of the weights.
    """

    def __init__(
        self,
        parameters: Parameters,
        example: Batch,
        *,
        backward: bool,
        numpy_matmul: bool,
        precise: bool = False,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.program = Program(numpy_matmul)
        self._slots = parameters.slots
        is_reduced = dtype != torch.float32
        if is_reduced:
            self._slots = {name: self._copy_of(slot, dtype) for name, slot in parameters.slots.items()}
        self._architecture = parameters.architecture
        self._length = parameters.length
        self._buffer = example.indices.clone()
        self._lookups = example.lookups(self.program, self._buffer, example.sizes)
        self._tape: list[Back] = []

        bodies = {"mlp": self._mlp, "rnn": self._rnn, "transformer": self._transformer}
        embeddings = self._record(self._lookups.embed, self._slots["embed.W_E"])
        hidden = bodies[self._architecture.kind](embeddings)
        self.logits = self._dense(hidden, "unembed", "U")
        if backward:
            logit_grad = operations.cross_entropy_gradient(
                self.program, self.logits, self._lookups.labels, precise=precise or is_reduced
            )
            _unwind(self._tape, logit_grad)
        if backward and is_reduced:
            for name, slot in parameters.slots.items():
                self.program.call(slot.grad.copy_, self._slots[name].grad)
        device = parameters.grad.device
        is_graphed = backward and device.type == "cuda"  # a forward pass is run only once
        self._run = self.program.as_graph(device) if is_graphed else self.program.run

    def __call__(self, batch: Batch) -> Rows:
        """The logits. A backward pass also fills every gradient in the parameters."""
        self._buffer.copy_(batch.indices)
        self._run()
        return self.logits

    def _copy_of(self, slot: Slot, dtype: torch.dtype) -> Slot:
        copy = Slot(value=slot.value.to(dtype), grad=slot.grad.to(dtype))
        self.program.call(copy.value.copy_, slot.value)
        return copy

    def _record(self, operation: Callable[..., tuple[Rows, Back]], *arguments: object) -> Rows:
        output, back = operation(self.program, *arguments)
        self._tape.append(back)
        return output

    def _dense(self, inputs: Rows, module: str, suffix: str = "in", biased: slice = slice(None)) -> Rows:
        weight = self._slots[f"{module}.W_{suffix}"]
        bias = self._slots[f"{module}.b_{suffix}"]
        return self._record(operations.dense, inputs, weight, bias, biased)

    def _activate(self, pre: Rows) -> Rows:
        return self._record(operations.activate, pre, self._architecture.activation)

    def _neurons(self, inputs: Rows, module: str) -> Rows:
        return self._activate(self._dense(inputs, module))

    def _look_up(self, table: Rows) -> Rows:
        return self._record(self._lookups.look_up, table)

    def _last_position(self, states: Rows) -> Rows:
        return self._record(operations.last_position, states, self._length)

    def _mlp(self, embeddings: Rows) -> Rows:
        first_factor = slice(embeddings.shape[1] // self._length)  # carries the bias, so that a sum holds it once
        table = self._dense(embeddings, "blocks.0.mlp", biased=first_factor)
        hidden = self._activate(self._look_up(table))
        for layer in range(1, self._architecture.layers):
            hidden = self._neurons(hidden, f"blocks.{layer}.mlp")
        return hidden

    def _rnn(self, hidden: Rows) -> Rows:
        for layer in range(self._architecture.layers):
            module = f"blocks.{layer}.mlp"
            drive = self._dense(hidden, module)
            if layer == 0:
                drive = self._look_up(drive)
            recurrent = self._slots[f"{module}.W_rec"]
            hidden = self._record(operations.recur, drive, recurrent, self._length, self._architecture.activation)
        return self._last_position(hidden)

    def _transformer(self, stream: Rows) -> Rows:
        """Until the first block's look-ups, `stream` has a row for each token and then for each position."""
        for block in range(self._architecture.layers):
            stream = self._residual(stream, self._past_attention, self._attention, block)
            stream = self._residual(stream, _unchanged, self._feed_forward, block)
        return stream

    def _on_own_tape(self, branch: Branch, stream: Rows, block: int) -> tuple[Rows, list[Back]]:
        outer = self._tape
        self._tape = []
        output = branch(stream, block)
        own = self._tape
        self._tape = outer
        return output, own

    def _residual(self, stream: Rows, skip: Branch, branch: Branch, block: int) -> Rows:
        program = self.program
        skipped, skip_tape = self._on_own_tape(skip, stream, block)
        output, branch_tape = self._on_own_tape(branch, stream, block)
        program.call(output.add_, skipped)

        def back(grad: Rows) -> Rows:
            total = _unwind(branch_tape, grad)
            program.call(total.add_, _unwind(skip_tape, grad))
            return total

        self._tape.append(back)
        return output

    def _past_attention(self, stream: Rows, block: int) -> Rows:
        """The stream in the shape of the attention's output."""
        if block == 0:
            stream = self._look_up(stream)
        if block == self._architecture.layers - 1:
            stream = self._last_position(stream)
        return stream

    def _attention(self, stream: Rows, block: int) -> Rows:
        module = f"blocks.{block}.attn"
        if block == 0:
            positions = slice(-self._length, None)  # carry the bias, so that a sum holds it once
            qkv = self._look_up(self._dense(stream, module, "QKV", biased=positions))
        else:
            qkv = self._dense(stream, module, "QKV")
        is_last = block == self._architecture.layers - 1
        queries = 1 if is_last else self._length
        mixed = self._record(attend, qkv, self._length, self._architecture.heads, queries)
        return self._dense(mixed, module, "O")

    def _feed_forward(self, stream: Rows, block: int) -> Rows:
        module = f"blocks.{block}.mlp"
        hidden = self._neurons(stream, module)
        for deeper in range(self._architecture.mlp_layers - 1):
            hidden = self._neurons(hidden, f"{module}.deeper.{deeper}")
        return self._dense(hidden, module, "out")


def _unchanged(stream: Rows, block: int) -> Rows:
    return stream


def _unwind(tape: list[Back], grad: Rows) -> Rows:
    for back in reversed(tape):
        grad = back(grad)
    return grad
