"""Sequence models as other people write them. Each maps words [row, position] to logits [row, position, class]."""

import torch
from torch import nn

WIDTH = 8


class Fused(nn.Module):
    def __init__(self, kind, *, order=6, start=False, **options):
        super().__init__()
        self.embed = nn.Embedding(order, 4)
        self.rnn = kind(4, WIDTH, **options)
        self.start = nn.Parameter(torch.randn(2, self.rnn.num_layers, 1, WIDTH)) if start else None
        self.head = nn.Linear(WIDTH, order)

    def first_state(self, rows):
        if self.start is None:
            return None
        hidden, cell = self.start.repeat(1, 1, rows, 1)
        return (hidden, cell) if isinstance(self.rnn, nn.LSTM) else hidden

    def run(self, tokens, state):
        """The outputs and the last state."""
        if self.rnn.batch_first:
            return self.rnn(self.embed(tokens), state)
        outputs, state = self.rnn(self.embed(tokens.T), state)
        return outputs.transpose(0, 1), state

    def forward(self, tokens):
        return self.head(self.run(tokens, self.first_state(len(tokens)))[0])


class Loop(nn.Module):
    """A Python loop. `step` takes a token's embedding and the state, a list of tensors whose last the head reads."""

    parts = 1

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, WIDTH)
        self.head = nn.Linear(WIDTH, 6)

    def forward(self, tokens, edit=lambda position, state: state):
        state = [self.embed.weight.new_zeros(len(tokens), WIDTH) for _ in range(self.parts)]
        outputs = []
        for position, given in enumerate(self.embed(tokens).unbind(1)):
            state = edit(position, self.step(given, state))
            outputs.append(state[-1])
        return self.head(torch.stack(outputs, 1))


class Elman(Loop):
    def __init__(self):
        super().__init__()
        self.W, self.U = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def step(self, given, state):
        return [torch.tanh(self.W(given) + self.U(state[0]))]


class InPlace(Elman):
    def step(self, given, state):
        total = self.W(given)
        total += self.U(state[0])
        return [total.relu_()]


class Gated(Elman):
    def step(self, given, state):
        keep = torch.sigmoid(self.W(given))
        return [keep * state[0] + (1 - keep) * torch.tanh(self.U(given + state[0]))]


class Cells(Loop):
    parts = 3

    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(WIDTH, WIDTH), nn.GRUCell(WIDTH, WIDTH)

    def step(self, given, state):
        cell, hidden, top = state
        hidden, cell = self.lstm(given, (hidden, cell))
        return [cell, hidden, self.gru(hidden, top)]


class OneAtATime(Loop):
    """A fused layer that is called on one token after another."""

    parts = 2

    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(WIDTH, WIDTH, num_layers=2)

    def step(self, given, state):
        return list(self.rnn(given[None], torch.stack(state))[1])


class TwoLoops(Loop):
    """One loop for each layer, and then a head, all in one method and with the same torch functions."""

    parts = 2

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(5, WIDTH, WIDTH) / 3)

    def forward(self, tokens):
        hidden = self.embed(tokens)
        for layer in range(2):
            state = hidden.new_zeros(len(tokens), WIDTH)
            outputs = torch.empty_like(hidden)
            for position in range(tokens.shape[1]):
                state = torch.tanh(hidden[:, position] @ self.weights[layer] + state @ self.weights[2 + layer])
                outputs[:, position] = state
            hidden = outputs
        return self.head(torch.tanh(hidden @ self.weights[4]))


class Matrices(nn.Module):
    """The product of the tokens' matrices, which starts from the first token's."""

    def __init__(self):
        super().__init__()
        self.matrices = nn.Parameter(torch.linalg.qr(torch.randn(6, 3, 3))[0])
        self.head = nn.Linear(9, 6)

    def forward(self, tokens, edit=lambda position, state: state):
        products = []
        for position, matrix in enumerate(self.matrices[tokens].unbind(1)):
            products += edit(position, [products[-1] @ matrix if products else matrix])
        return self.head(torch.stack(products, 1).flatten(2))


class Automaton(nn.Module):
    """Exact running products. It calls element g the class `classes[g]`, and its token t is `letters[t]`."""

    def __init__(self, group, classes, letters):
        super().__init__()
        table = torch.tensor(group.table).long()
        self.steps = nn.Parameter(torch.eye(group.order)[table.T[torch.as_tensor(letters)]])
        self.register_buffer("start", torch.eye(group.order)[group.identity])
        self.register_buffer("naming", torch.eye(group.order)[torch.as_tensor(classes)])

    def forward(self, tokens):
        state = self.start.expand(len(tokens), 1, -1)
        states = []
        for step in self.steps[tokens].unbind(1):
            state = state @ step
            states.append(state)
        return torch.cat(states, 1) @ self.naming


class Encoder(nn.Module):
    """PyTorch's own transformer layers."""

    def __init__(self, *, causal=True, longest=9, **options):
        super().__init__()
        self.embed, self.place = nn.Embedding(6, WIDTH), nn.Embedding(longest, WIDTH)
        layers = [nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True, **options) for _ in range(2)]
        self.blocks = nn.ModuleList(layers)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 6))
        self.causal = causal

    def streams(self, tokens):
        length = tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length) if self.causal else None
        streams = [self.embed(tokens) + self.place(torch.arange(length))]
        for block in self.blocks:
            streams.append(block(streams[-1], mask))
        return streams

    def forward(self, tokens):
        return self.head(self.streams(tokens)[-1])


class Unblocked(nn.Module):
    """A transformer whose blocks are no submodules."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, WIDTH)
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH) for _ in range(2))
        self.mlps = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 16), nn.GELU(), nn.Linear(16, WIDTH)) for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, 6)

    def streams(self, tokens):
        is_later = torch.ones(tokens.shape[1], tokens.shape[1]).triu(1).bool()
        streams = [self.embed(tokens)]
        for qkv, mlp in zip(self.qkv, self.mlps, strict=True):
            query, key, value = qkv(streams[-1]).chunk(3, dim=-1)
            middle = streams[-1] + (query @ key.mT).masked_fill(is_later, -torch.inf).softmax(-1) @ value
            streams.append(middle + mlp(middle))
        return streams

    def forward(self, tokens):
        return self.head(self.streams(tokens)[-1])
