"""Modules as people write them. Each one's `recipe` says, by hand, how its last activations reach its logits."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

ORDER, WIDTH, NEURONS = 6, 16, 24


@dataclass
class Recipe:
    pre: nn.Module  # outputs the last preactivations
    down: torch.Tensor  # [neuron, feature]
    norms: tuple = ()  # (module, gain, centred), in order
    head: torch.Tensor | None = None  # [feature, class]


def shaken(module, seed=0):
    """With no gain left at one and no bias at zero."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in module.parameters():
        parameter.data = 0.4 * torch.randn(parameter.shape, generator=generator).to(parameter)
    return module


class OwnLayerNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gamma, self.beta = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x):
        variance = x.var(-1, keepdim=True, unbiased=False)
        return self.gamma * (x - x.mean(-1, keepdim=True)) / torch.sqrt(variance + 1e-5) + self.beta


class OwnRMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return (x.float() * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)).type_as(x) * self.gamma


class Attention(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.register_buffer("causal_mask", torch.ones(3, 3, dtype=torch.bool).triu(1))

    def forward(self, x):
        rows, length, width = x.shape
        q, k, v = (each.view(rows, length, self.heads, -1).transpose(1, 2) for each in self.qkv(x).chunk(3, dim=-1))
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(self.causal_mask[:length, :length].bool(), -torch.inf)
        return self.proj((scores.softmax(-1) @ v).transpose(1, 2).reshape(rows, length, width))


class FeedForward(nn.Module):
    def __init__(self, width, neurons):
        super().__init__()
        self.up, self.down = nn.Linear(width, neurons), nn.Linear(neurons, width)

    def forward(self, x):
        return self.down(F.gelu(self.up(x)))


class SwiGLU(nn.Module):
    """The linear branch comes first, so the gate cannot be told by its turn."""

    def __init__(self, width, neurons):
        super().__init__()
        self.linear, self.up, self.down = (
            nn.Linear(width, neurons),
            nn.Linear(width, neurons),
            nn.Linear(neurons, width),
        )

    def forward(self, x):
        return self.down(self.linear(x) * F.silu(self.up(x)))


class FusedSwiGLU(nn.Module):
    def __init__(self, width, neurons):
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * neurons), nn.Linear(neurons, width)

    def forward(self, x):
        gate, linear = self.up(x).chunk(2, dim=-1)
        return self.down(gate * torch.sigmoid(1.702 * gate) * linear)


class Block(nn.Module):
    def __init__(self, width, neurons, norm, mlp):
        super().__init__()
        self.ln1, self.attn = norm(width), Attention(width)
        self.ln2, self.mlp = norm(width), mlp(width, neurons) if mlp else None

    def forward(self, x):
        x = x + self.attn(self.ln1(x))
        return x + self.mlp(self.ln2(x)) if self.mlp else x


class Decoder(nn.Module):
    """A pre-norm transformer with room for "="."""

    def __init__(self, norm=OwnLayerNorm, mlp=FeedForward, depth=1, order=ORDER, width=WIDTH, neurons=NEURONS):
        super().__init__()
        self.tok_emb, self.pos_emb = nn.Embedding(order + 1, width), nn.Parameter(torch.zeros(3, width))
        self.blocks = nn.Sequential(*(Block(width, neurons, norm, mlp) for _ in range(depth)))
        self.ln_f, self.unembed = norm(width), nn.Linear(width, order, bias=False)

    def stream(self, tokens):
        return self.ln_f(self.blocks(self.tok_emb(tokens) + self.pos_emb[: tokens.shape[1]]))

    def forward(self, tokens):
        return self.unembed(self.stream(tokens))

    def head(self):
        return self.unembed.weight.T

    def recipe(self):
        gain = self.ln_f.gamma if hasattr(self.ln_f, "gamma") else self.ln_f.weight
        norm = (self.ln_f, gain, isinstance(self.ln_f, OwnLayerNorm | nn.LayerNorm))
        return Recipe(self.blocks[-1].mlp.up, self.blocks[-1].mlp.down.weight.T, (norm,), self.head())


class Tied(Decoder):
    """It also scales its logits, and returns them beside the hidden state."""

    def forward(self, tokens, targets=None):
        hidden = self.stream(tokens)[:, -1]
        return hidden, 0.5 * hidden @ self.tok_emb.weight.T, None

    def head(self):
        return 0.5 * self.tok_emb.weight.T[:, :ORDER]


class Capped(Decoder):
    def forward(self, tokens):
        return 50 * torch.tanh(super().forward(tokens) / 50)


class Encoder(nn.Module):
    def __init__(self, norm_first=False, batch_first=True, read="last", final_norm=False, transposes=True):
        super().__init__()
        self.batch_first, self.read, self.transposes = batch_first, read, transposes
        self.embed, self.pos = nn.Embedding(ORDER, WIDTH), nn.Parameter(torch.zeros(2, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, NEURONS, norm_first=norm_first, batch_first=batch_first)
        norm = nn.LayerNorm(WIDTH) if final_norm else None
        self.encoder = nn.TransformerEncoder(layer, 2, norm, enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, ORDER)

    def forward(self, tokens):
        x = self.embed(tokens) + self.pos
        if self.batch_first or not self.transposes:
            x = self.encoder(x)
        else:
            x = self.encoder(x.transpose(0, 1)).transpose(0, 1)
        return self.head({"last": x[:, -1], "first": x[:, 0], "mean": x.mean(1)}[self.read])

    def recipe(self):
        last = self.encoder.layers[-1]
        norms = [] if last.norm_first else [last.norm2]
        norms += [self.encoder.norm] if self.encoder.norm else []
        norms = tuple((norm, norm.weight, True) for norm in norms)
        return Recipe(last.linear1, last.linear2.weight.T, norms, self.head.weight.T)


class PositionsFirst(Encoder):
    """It takes tokens [position, row], as PyTorch's own examples do."""

    def __init__(self):
        super().__init__(batch_first=False)

    def forward(self, tokens):
        return self.head(self.encoder(self.embed(tokens) + self.pos[:, None]))


class MLP(nn.Module):
    """With the habits that could trip `attach`: dropout, an in-place ReLU, and perhaps a norm."""

    def __init__(self, norm=False, order=ORDER, width=WIDTH, neurons=NEURONS, spare=0):
        super().__init__()
        self.embed = nn.Parameter(torch.zeros(2, order + spare, width))
        self.dense, self.head = nn.Linear(2 * width, neurons), nn.Linear(neurons, order + spare)
        self.between = nn.Sequential(
            nn.ReLU(inplace=True), nn.LayerNorm(neurons) if norm else nn.Identity(), nn.Dropout()
        )

    def forward(self, tokens):
        return self.head(self.between(self.dense(self.embed[[0, 1], tokens].flatten(1))))

    def recipe(self):
        norm = self.between[1]
        norms = ((norm, norm.weight, True),) if isinstance(norm, nn.LayerNorm) else ()
        return Recipe(self.dense, torch.eye(self.dense.out_features), norms, self.head.weight.T[:, :ORDER])


class TwoArguments(nn.Module):
    """Its readout is an embedding, and it returns log-probabilities."""

    def __init__(self):
        super().__init__()
        self.embed, self.unembed = nn.Embedding(ORDER, WIDTH), nn.Embedding(ORDER, WIDTH)
        self.l1, self.l2 = nn.Linear(2 * WIDTH, NEURONS), nn.Linear(NEURONS, WIDTH)

    def forward(self, a, b):
        hidden = self.l1(torch.cat([self.embed(a), self.embed(b)], dim=1)).relu()
        return F.log_softmax(self.l2(hidden) @ self.unembed.weight.T, dim=-1).squeeze()

    def recipe(self):
        return Recipe(self.l1, self.l2.weight.T, (), self.unembed.weight.T)


class OneHot(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.first, self.second = nn.Linear(inputs, NEURONS, bias=False), nn.Linear(NEURONS, ORDER, bias=False)

    def forward(self, x):
        return self.second(self.first(x) ** 2) / NEURONS

    def recipe(self):
        return Recipe(self.first, self.second.weight.T / NEURONS)


class Bare(nn.Module):
    """No submodules at all."""

    def __init__(self):
        super().__init__()
        self.W_E, self.W_in = nn.Parameter(torch.zeros(ORDER, WIDTH)), nn.Parameter(torch.zeros(NEURONS, 2, WIDTH))
        self.b_in, self.W_U = nn.Parameter(torch.zeros(NEURONS)), nn.Parameter(torch.zeros(NEURONS, ORDER))

    def pre(self, tokens):
        return torch.einsum("bpd,npd->bn", self.W_E[tokens], self.W_in) + self.b_in

    def forward(self, tokens):
        x = self.pre(tokens)
        return (0.5 * x * (1 + torch.erf(x / 2**0.5))) @ self.W_U


def copy_of(trained, order=None, spare=0, offset=0):
    """One of this package's MLPs as a plain module, in which element x is the token and class offset + order[x]."""
    size, weights = trained.task.order, {name: value.detach() for name, value in trained.stored().items()}
    places = offset + (torch.arange(size) if order is None else torch.as_tensor(order))
    _, _, width = weights["embed.W_E"].shape
    module = MLP(order=size, width=width, neurons=len(weights["blocks.0.mlp.b_in"]), spare=spare)
    module.dense.load_state_dict({"weight": weights["blocks.0.mlp.W_in"].T, "bias": weights["blocks.0.mlp.b_in"]})
    module.embed.data[:, places] = weights["embed.W_E"]
    module.head.weight.data.zero_()[places] = weights["unembed.W_U"].T
    module.head.bias.data.fill_(-50)[places] = weights["unembed.b_U"]
    return module
