"""The full-batch gradient of a one-block transformer that answers at "=", on a CPU.

The query at "=" is the same for every input. So each head's score and value depend on one token and its position, and
so does all that is linear in the value: what it adds to the neurons' inputs, and to the logits. Those are worked out
once a step, as tables. An example then costs a weighted sum of a few table rows, and one matrix product from the
neurons to the logits.

Autograd carries the gradient from the tables to the weights. The work for each example is written out.
"""

from typing import NamedTuple

import torch
from einops import einsum, rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.matmul import multiply
from mechdihedral.models import Architecture, Weights
from mechdihedral.training.tuned.mixing import Mixing
from mechdihedral.training.tuned.operations import cross_entropy_gradient, relu_gradient
from mechdihedral.training.tuned.parameters import Parameters
from mechdihedral.training.tuned.program import Program

LEAST_ROWS = 512  # in a smaller batch, the tables cost more than they save
PIECE_ROWS = 512  # their neurons about fill a core's own cache


def applies(architecture: Architecture, rows: int) -> bool:
    """Whether `EqualsPass` covers a model, and pays on a full batch of this many rows."""
    is_plain_block = architecture.n_layers == 1 and architecture.activation == "relu"
    return architecture.equals_token and is_plain_block and rows >= LEAST_ROWS


class Tables(NamedTuple):
    """All that the examples need of the weights.

    There is a table row for each position, token and head, and a last one for what every example gets.

    Attributes:
        shares: Each example's attention to each of its factors, head by head, and then a 1.
        to_neurons: What each table row adds to the neurons' inputs.
        to_logits: What it adds to the logits, past the neurons.
        readout: W_out·W_U.
    """

    shares: Float[Tensor, "example entry"]
    to_neurons: Float[Tensor, "table_row neuron"]
    to_logits: Float[Tensor, "table_row answer"]
    readout: Float[Tensor, "neuron answer"]


class EqualsPass:
    """One seed's gradient on one batch, for as long as `parameters` keeps its buffers.

    Args:
        parameters: Gives the weights, and takes the gradients.
        member: The seed's place among them.
        factors: The batch's inputs, without "=".
        labels: Its targets.
        precise: As the recipe's `precise_loss`.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        parameters: Parameters,
        member: int,
        factors: Int[Tensor, "example factor"],
        labels: Int[Tensor, " example"],
        *,
        precise: bool,
    ) -> None:
        self._slots = parameters.slots
        self._member = member
        self._length = parameters.length
        self._heads = parameters.architecture.heads
        examples, count = factors.shape
        elements = self._slots["embed.W_E"].value.shape[1] - self._length - 1

        # Each position has its own copy of each token, and each of those a table row for each head.
        placed = factors + elements * torch.arange(count)
        self._placed = placed.T.flatten()
        by_head = placed[:, :, None] * self._heads + torch.arange(self._heads)
        last_row = count * elements * self._heads
        entries = torch.cat([by_head.flatten(1), placed.new_full((examples, 1), last_row)], dim=1)
        self._mixing = Mixing(entries, last_row + 1)

        # The large tensors are kept between steps and filled in pieces, since fresh memory is slow to get.
        self._pieces = [slice(start, start + PIECE_ROWS) for start in range(0, examples, PIECE_ROWS)]
        self._neurons = torch.empty(examples, self._slots["blocks.0.mlp.b_in"].value.shape[-1])
        self._logits = torch.empty(examples, self._slots["unembed.b_U"].value.shape[-1])
        self._loss = Program(numpy_matmul=False)
        self._logit_grad = cross_entropy_gradient(self._loss, self._logits[None], labels, precise=precise)[0]

    def __call__(self) -> None:
        """Fill the seed's gradients."""
        with torch.inference_mode(False), torch.enable_grad():
            weights = {name: slot.value[self._member].clone().requires_grad_() for name, slot in self._slots.items()}
            tables = self._tables(weights)
            with torch.no_grad():
                table_grads = self._table_gradients(Tables(*(table.detach() for table in tables)))
            grads = torch.autograd.grad(tables, list(weights.values()), table_grads)
        for slot, grad in zip(self._slots.values(), grads, strict=True):
            slot.grad[self._member].copy_(grad)

    def _tables(self, weights: Weights) -> Tables:
        block = {name.removeprefix("blocks.0."): weight for name, weight in weights.items()}
        tokens, positions = weights["embed.W_E"].split([len(weights["embed.W_E"]) - self._length, self._length])
        equals = tokens[-1] + positions[-1]
        # A head's attention adds up to 1, so each factor can be taken relative to "=", whose score is then 0.
        relative = (tokens[:-1] + positions[:-1, None] - equals).flatten(0, 1)

        layout = "... (part head feature) -> part ... head feature"
        _, w_k, w_v = rearrange(block["attn.W_QKV"], layout, part=3, head=self._heads)
        own_qkv = equals @ block["attn.W_QKV"] + block["attn.b_QKV"][0]
        query, _, own_value = rearrange(own_qkv, layout, part=3, head=self._heads)
        scorers = (w_k * query).sum(-1) * query.shape[-1] ** -0.5
        shares = self._shares(relative @ scorers)

        values = einsum(relative, w_v, "placed model, model head feature -> head placed feature")
        own_stream = equals + own_value.flatten() @ block["attn.W_O"] + block["attn.b_O"]

        def table(reader: Float[Tensor, "model width"], bias: Float[Tensor, "1 width"]) -> Tensor:
            by_head = rearrange(block["attn.W_O"] @ reader, "(head feature) out -> head feature out", head=self._heads)
            added = rearrange(values @ by_head, "head placed out -> (placed head) out")
            return torch.cat([added, own_stream @ reader + bias])

        unembedding = weights["unembed.W_U"]
        return Tables(
            shares=shares,
            to_neurons=table(block["mlp.W_in"], block["mlp.b_in"]),
            to_logits=table(unembedding, block["mlp.b_out"] @ unembedding + weights["unembed.b_U"]),
            readout=block["mlp.W_out"] @ unembedding,
        )

    def _shares(self, scores: Float[Tensor, "placed head"]) -> Float[Tensor, "example entry"]:
        # The examples go on the last axis, along which the softmax is vectorised.
        of_factors = scores.T.index_select(1, self._placed).view(self._heads, self._length - 1, -1)
        with_equals = torch.nn.functional.pad(of_factors, (0, 0, 0, 1))
        pattern = with_equals.softmax(dim=1)[:, :-1]
        shares = rearrange(pattern, "head factor example -> example (factor head)")
        return torch.nn.functional.pad(shares, (0, 1), value=1.0)

    def _table_gradients(self, tables: Tables) -> Tables:
        mixing = self._mixing
        neurons = self._neurons
        for piece in self._pieces:
            torch.clamp_min(mixing.sums(tables.shares, tables.to_neurons, piece), 0, out=neurons[piece])
            direct = mixing.sums(tables.shares, tables.to_logits, piece)
            torch.add(multiply(neurons[piece], tables.readout), direct, out=self._logits[piece])

        self._loss.run()
        logit_grad = self._logit_grad
        readout_grad = multiply(neurons.T, logit_grad)
        pre_grad = neurons  # which are no longer needed
        for piece in self._pieces:
            neuron_grad = multiply(logit_grad[piece], tables.readout.T)
            relu_gradient(neuron_grad, neurons[piece], 0, grad_input=pre_grad[piece])

        share_grad = mixing.share_gradient(tables.to_neurons, pre_grad)
        return Tables(
            shares=share_grad + mixing.share_gradient(tables.to_logits, logit_grad),
            to_neurons=mixing.table_gradient(tables.shares, pre_grad),
            to_logits=mixing.table_gradient(tables.shares, logit_grad),
            readout=readout_grad,
        )
