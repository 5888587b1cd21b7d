"""The tuned forward and backward pass of each architecture: the hooked model's function, with less work.

Whatever depends on one token alone is computed once for each token in the batch, and a transformer's last block runs
at the last position only.
"""

from functools import partial

import torch

from mechdihedral.training.tuned import operations
from mechdihedral.training.tuned.attention import attend
from mechdihedral.training.tuned.batches import Batch
from mechdihedral.training.tuned.operations import Operation, Rows
from mechdihedral.training.tuned.parameters import Parameters, Slot
from mechdihedral.training.tuned.program import Program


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
        self._activate: Operation = partial(operations.activate, activation=self._architecture.activation)
        self._last_position: Operation = partial(operations.last_position, length=self._length)

        embeddings, embed_back = self._lookups.embed(self.program, self._slots["embed.W_E"])
        if self._architecture.kind == "mlp":
            steps = self._mlp(embeddings.shape[1])
        else:
            steps = self._rnn() if self._architecture.kind == "rnn" else self._transformer()
        self.logits, back = operations.chain(self.program, embeddings, [*steps, self._dense("unembed", "U")])
        if backward:
            logit_grad = operations.cross_entropy_gradient(
                self.program, self.logits, self._lookups.labels, precise=precise or is_reduced
            )
            embed_back(back(logit_grad))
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

    def _dense(self, module: str, suffix: str = "in", biased: slice = slice(None)) -> Operation:
        weight = self._slots[f"{module}.W_{suffix}"]
        bias = self._slots[f"{module}.b_{suffix}"]
        return partial(operations.dense, weight=weight, bias=bias, biased=biased)

    def _mlp(self, table_rows: int) -> list[Operation]:
        first_factor = slice(table_rows // self._length)  # carries the bias, so that a sum holds it once
        steps = [self._dense("blocks.0.mlp", biased=first_factor), self._lookups.look_up, self._activate]
        for layer in range(1, self._architecture.layers):
            steps += [self._dense(f"blocks.{layer}.mlp"), self._activate]
        return steps

    def _rnn(self) -> list[Operation]:
        recur = partial(operations.recur, length=self._length, activation=self._architecture.activation)
        steps = []
        for layer in range(self._architecture.layers):
            steps.append(self._dense(f"blocks.{layer}.mlp"))
            if layer == 0:
                steps.append(self._lookups.look_up)
            steps.append(partial(recur, weight=self._slots[f"blocks.{layer}.mlp.W_rec"]))
        return [*steps, self._last_position]

    def _transformer(self) -> list[Operation]:
        blocks = range(self._architecture.layers)
        return [part(block) for block in blocks for part in (self._attention, self._feed_forward)]

    def _attention(self, block: int) -> Operation:
        module = f"blocks.{block}.attn"
        skip: list[Operation] = []
        branch = [self._dense(module, "QKV")]
        if block == 0:  # until its look-ups, the stream has a row for each token and then for each position
            positions = slice(-self._length, None)  # carry the bias, so that a sum holds it once
            branch = [self._dense(module, "QKV", biased=positions), self._lookups.look_up]
            skip.append(self._lookups.look_up)
        queries = self._length
        if block == self._architecture.layers - 1:
            queries = 1
            skip.append(self._last_position)
        branch.append(partial(attend, length=self._length, heads=self._architecture.heads, queries=queries))
        return partial(operations.residual, branch=[*branch, self._dense(module, "O")], skip=skip)

    def _feed_forward(self, block: int) -> Operation:
        module = f"blocks.{block}.mlp"
        branch = [self._dense(module), self._activate]
        for deeper in range(self._architecture.mlp_layers - 1):
            branch += [self._dense(f"{module}.deeper.{deeper}"), self._activate]
        return partial(operations.residual, branch=[*branch, self._dense(module, "out")], skip=[])
