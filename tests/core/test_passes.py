"""The work that a pass leaves out changes no value, and is really left out."""

from collections import Counter

import own_models as own
import pytest
import torch

from mechdihedral import hooks, models, probes, tasks
from mechdihedral.core import keeping, matmul, passes, reading
from mechdihedral.core.reading import Reader
from mechdihedral.hooks import names
from mechdihedral.models import Architecture


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 12)
    monkeypatch.setattr(matmul, "LARGE", 1)
    monkeypatch.setattr(passes, "NARROWED_FROM", 1)


class InPlace(own.Decoder):
    def stream(self, tokens):
        (block,) = self.blocks
        x = self.tok_emb(tokens) + self.pos_emb[: tokens.shape[1]]
        x += block.attn(block.ln1(x))
        x += block.mlp(block.ln2(x))
        return self.ln_f(x)


class Reshaping(own.Decoder):
    def stream(self, tokens):
        (block,) = self.blocks
        x = self.tok_emb(tokens) + self.pos_emb[: tokens.shape[1]]
        x = x + block.attn(block.ln1(x))
        return self.ln_f(x + block.mlp(block.ln2(x)).view(x.shape))


def attached(module):
    return hooks.attach(own.shaken(module), "C6", equals_token=True)


def two_blocks():
    architecture = Architecture("transformer", layers=2, width=12, d_model=8, normalization="LN")
    return models.build(tasks.parse("C6"), architecture)


MODELS = {
    "decoder": lambda: attached(own.Decoder(depth=2)),
    "in place": lambda: attached(InPlace()),
    "reshaping": lambda: attached(Reshaping()),
    "encoder": lambda: hooks.attach(own.shaken(own.Encoder()), "C6"),
    "two blocks": two_blocks,
    "rnn": lambda: models.build(tasks.parse("C6"), Architecture("rnn", layers=2, width=12, d_model=8)),
}


@pytest.mark.bridge
@pytest.mark.parametrize("name", MODELS)
def test_values_and_edits_are_those_of_whole_passes(name):
    model = MODELS[name]()
    layers = range(model.n_layers)
    scales = [readout.scale for readout in map(model.readout, layers) if readout and readout.scale]
    shown = [*map(names.pre, layers), *map(names.post, layers), *scales, names.LOGITS]
    expected = Reader(model.run_with_cache(model.task.tokens)[1]).read(shown, slice(None))
    torch.testing.assert_close(Reader(model).read(shown, slice(None)), expected, atol=1e-4, rtol=1e-4)
    for layer, mode in zip(layers, ("resample", "mean"), strict=False):
        table = probes.ablation(model, remove=[1, 2, 5], keep=[2, 4], layer=layer, mode=mode)
        for row, edit, neurons in zip(
            table.rows[1:], (hooks.ablate, hooks.keep_only), ([1, 2, 5], [2, 4]), strict=True
        ):
            with edit(model, neurons, layer=layer, mode=mode):
                assert row.scores == pytest.approx(probes.performance(model).scores, abs=1e-4)
    assert not model.active_hooks()


def test_the_table_goes_through_attention_once_and_through_the_last_neurons_at_one_position(monkeypatch):
    model = attached(own.Decoder())
    block = model.module.blocks[0]
    analysis = probes.Analysis(model)
    analysis.reader.keep(names.LOGITS)
    vectors = Counter()

    def counting(function, args, kwargs):
        if function is torch.nn.functional.linear and len(args[0]) == reading.CHUNK_ROWS:  # and so no trial
            vectors[args[1]] += args[0].shape[:-1].numel()
        return function(*args, **kwargs)

    monkeypatch.setattr(passes, "call_quickly", counting)
    for probe in (probes.cayley, probes.logit_pca, probes.algorithm):
        probe(analysis, force=True)
    assert (vectors[block.attn.qkv.weight], vectors[block.mlp.up.weight]) == (3 * 36, 36)
    vectors.clear()
    probes.ablation(analysis, remove=[1], keep=[2])
    assert (vectors[block.attn.qkv.weight], vectors[block.mlp.down.weight]) == (3 * 36, 2 * 36)


def test_a_compiled_model_is_read_and_edited():
    model = two_blocks()
    expected = probes.ablation(model, remove=[1], keep=[2]).scores
    model.unembed.compile(backend="eager")
    found = probes.ablation(model, remove=[1], keep=[2]).scores
    assert all(found[name] == pytest.approx(scores, abs=1e-5) for name, scores in expected.items())


def test_what_does_not_fit_in_memory_is_read_again(monkeypatch):
    model = two_blocks()
    expected = probes.summary(model, force=True).to_frame()
    monkeypatch.setattr(keeping, "KEPT_BYTES", 36 * 12 * 4)
    assert probes.summary(model, force=True).to_frame().equals(expected)
