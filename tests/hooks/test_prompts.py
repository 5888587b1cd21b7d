"""Prompts on small language models whose words lie on a planted circle."""

import json

import numpy as np
import pytest
import torch
import transformer_lens
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from mechdihedral import InputError, hooks, probes, viz
from mechdihedral.errors import Stale

WORDS = [f"w{number}" for number in range(12)]
UNRELATED = [f"u{number}" for number in range(12)]
VOCABULARY = ["<s>", "<unknown>", "on", "it", "was", "big", "{", "}", *WORDS, *UNRELATED]
TEMPLATES = ["on {}", "it was on {} it", "{}"]
WIDTH = 32
FIRST, MIDDLE, LAST = "blocks.0.hook_resid_pre", "blocks.0.hook_resid_post", "blocks.1.hook_resid_post"


@pytest.fixture(scope="module")
def tokenizer():
    words = Tokenizer(models.WordLevel({word: token for token, word in enumerate(VOCABULARY)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", unk_token="<unknown>")


def planted(kind):
    """The words' embeddings are noise, and a circle that goes round five times."""
    torch.manual_seed(0)
    sizes = {"vocab_size": len(VOCABULARY), "hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 16}
    if kind == "lens":
        if not hasattr(transformer_lens, "HookedTransformer"):
            pytest.skip("TransformerLens 4 has no HookedTransformer")
        config = {"n_layers": 2, "d_model": WIDTH, "d_head": 16, "n_ctx": 16, "d_vocab": len(VOCABULARY)}
        model = transformer_lens.HookedTransformer(config | {"act_fn": "relu", "initializer_range": 0.02})
        embedding = model.W_E
    else:
        sizes |= {} if kind == "gpt2" else {"intermediate_size": 16}
        config = transformers.AutoConfig.for_model(kind, **sizes, bos_token_id=0, eos_token_id=0)
        model = (transformers.AutoModel if kind == "bert" else transformers.AutoModelForCausalLM).from_config(config)
        embedding = model.get_input_embeddings().weight
    angles = 2 * torch.pi * 5 * torch.arange(12) / 12
    first = VOCABULARY.index("w0")
    embedding.data[first : first + 12, :2] += 0.2 * torch.stack([angles.cos(), angles.sin()], dim=1)
    return model


@pytest.fixture
def words(tokenizer):
    return hooks.prompts(planted("gpt2").eval(), TEMPLATES, WORDS, "C12", tokenizer=tokenizer)


def tokens_of(text):
    return torch.tensor([[VOCABULARY.index(word) for word in text.split()]])


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gpt_neox", "bert", "lens"])
def test_a_planted_circle_is_found_and_unrelated_words_have_none(kind, tokenizer):
    model = planted(kind)
    words = hooks.prompts(model, TEMPLATES, WORDS, group="C12", tokenizer=tokenizer)
    found = probes.spectrum(words)
    assert list(found) == [FIRST, MIDDLE, LAST] and all(each.leading[0] == "2D_5" for each in found.values())
    graph = probes.cayley(words, of=LAST)["2D_5"]
    assert graph.shape == "graph" and set(graph.labels) == set(WORDS)
    unrelated = hooks.prompts(model, TEMPLATES, UNRELATED, tokenizer=tokenizer)
    assert not probes.spectrum(unrelated, of=LAST).leading and not probes.cayley(unrelated, of=LAST)
    assert model.training and not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


@pytest.mark.bridge
def test_each_word_is_read_at_its_last_token(tokenizer):
    model = planted("gpt2").eval()
    longer = ["big " * (number % 3) + word for number, word in enumerate(WORDS)]
    words = hooks.prompts(model, ["it was {} on it", "{ } {}"], longer, tokenizer=tokenizer)
    by_hand = []
    for text in words.texts:
        states = model(tokens_of(f"<s> {text.removesuffix(' on it')}"), output_hidden_states=True).hidden_states
        by_hand.append(states[1][0, -1])
    assert torch.allclose(words.read(MIDDLE), torch.stack(by_hand), atol=1e-5)
    assert torch.equal(words.read("blocks.1.hook_resid_pre"), words.read(MIDDLE))
    assert "The words take 1 to 3 tokens" in str(probes.spectrum(words))


def test_any_group(tokenizer):
    model = planted("gpt2")
    group = hooks.prompts(model, TEMPLATES, UNRELATED, "A4", tokenizer=tokenizer).group
    orbit = group.irreps["standard"].matrices @ np.array([0.3, 0.1, 0.2])
    model.transformer.wte.weight.data[-12:, :3] += torch.tensor(orbit, dtype=torch.float32)
    assert probes.spectrum(hooks.prompts(model, TEMPLATES, UNRELATED, "A4", tokenizer=tokenizer), of=LAST).leading == (
        "standard",
    )


def energies(words, hook):
    (found,) = words.class_means([hook])
    return dict(zip(list(words.group.irreps)[1:], found.energy, strict=True))


@pytest.mark.parametrize("kind", ["gpt2", "lens"])
@pytest.mark.parametrize("hook", [FIRST, MIDDLE])
def test_project_removes_an_irrep_and_no_other(kind, hook, tokenizer):
    words = hooks.prompts(planted(kind), [*TEMPLATES, "w3 was {}"], WORDS, tokenizer=tokenizer)
    before, later = energies(words, hook), energies(words, LAST)
    with hooks.project(words, hook, remove="2D_5"):
        assert energies(words, hook) == pytest.approx(before | {"2D_5": 0}, abs=1e-7)
        assert energies(words, LAST)["2D_5"] < 0.1 * later["2D_5"]
        assert f"project removes 2D_5 at {hook}" in str(probes.spectrum(words))
    with hooks.project(words, hook, keep=["2D_5"]):
        assert energies(words, hook) == pytest.approx(dict.fromkeys(before, 0) | {"2D_5": before["2D_5"]}, abs=1e-7)
    with hooks.project(words, hook, remove="triv"):
        assert words.read(hook).mean(dim=0).abs().max() < 1e-6
    assert energies(words, LAST) == later and not words.notes


def test_project_edits_the_words_in_any_text(tokenizer):
    model = planted("gpt2").eval()
    words = hooks.prompts(model, TEMPLATES, ["big w1", "big", *WORDS[2:]], tokenizer=tokenizer)
    seen = []
    model.transformer.h[1].register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0][0].detach()))
    tokens = tokens_of("it w4 big w1 was big u2")
    model(tokens)
    with hooks.project(words, MIDDLE, remove="2D_5"):
        model(tokens)
        with pytest.raises(InputError, match="not embeddings"):
            model(inputs_embeds=torch.zeros(1, 3, WIDTH))
    moved = (seen[1] - seen[0]).norm(dim=1) > 0
    assert moved.tolist() == [False, True, False, True, False, True, False]


def test_a_projection_notices_an_edit_before_it(words):
    is_refused = pytest.raises(Stale, match="has changed since project measured it")
    with is_refused, hooks.project(words, LAST, remove="2D_1"), hooks.project(words, FIRST, remove="2D_5"):
        probes.spectrum(words)
    with hooks.project(words, FIRST, remove="2D_5"), hooks.project(words, LAST, remove="2D_1"):
        assert energies(words, LAST)["2D_1"] < 1e-9


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"templates": ["on it"]}, "one {}"),
        ({"templates": ["{} on {}"]}, "one {}"),
        ({"templates": []}, "at least one template"),
        ({"templates": ["on {}", "on {}"]}, "given 2 times"),
        ({"templates": "it " * 16 + "{}"}, "18 tokens.*takes 16"),
        ({"words": "w0 w1 w2"}, "takes a list"),
        ({"words": ["w0", "w1", "w0"]}, "'w0' is given 2 times"),
        ({"words": ["w0", " "]}, "none is empty"),
        ({"words": ["w0", "cat", "dog"]}, "same tokens for 'cat' and 'dog'"),
        ({"group": "C7"}, "C7 has 7 elements.*not 12"),
        ({"tokenizer": None}, "tokenizer="),
        ({"model": torch.nn.Linear(2, 2)}, "not Linear.*labels="),
    ],
)
def test_bad_input(words, tokenizer, given, message):
    with pytest.raises(InputError, match=message):
        hooks.prompts(**{"model": words.model, "templates": TEMPLATES, "words": WORDS, "tokenizer": tokenizer} | given)


def test_what_prompts_cannot_do(words):
    with pytest.raises(InputError, match="blocks.1.hook_resid_post"):
        probes.cayley(words, of="blocks.2.hook_resid_post")
    with pytest.raises(InputError, match="needs a model of a group's table"):
        probes.ablation(words)
    with pytest.raises(InputError, match="leave out position="), hooks.project(words, LAST, keep="2D_1", position=0):
        pass
    with pytest.raises(InputError, match="hooks.project"), hooks.ablate(words, [0]):
        pass


def test_the_report_keeps_a_users_text_as_text(words, tokenizer):
    marked = hooks.prompts(
        words.model, ["<script>alert(1)</script> {}"], [f"<b> $x^ {word}" for word in WORDS], tokenizer=tokenizer
    )
    page = viz.report(marked).html
    assert "2D_5" in page and "<script>alert" not in page and "<b> $" not in page and "&lt;script&gt;alert" in page


def test_the_report_runs_the_model_once_for_all_its_probes(words):
    passes = []
    with words.model.register_forward_pre_hook(lambda *_: passes.append(1)):
        probes.spectrum(words)
        of_one_probe = len(passes)
        viz.report(words)
    assert of_one_probe > 0 and len(passes) == 2 * of_one_probe


def test_the_command(words, tokenizer, cli, tmp_path):
    words.model.save_pretrained(tmp_path / "small")
    tokenizer.save_pretrained(tmp_path / "small")
    line = ["prompts", tmp_path / "small", *WORDS, "-t", "on {}", "-t", "it was {}"]
    status, printed, _ = cli(*line, "-o", tmp_path / "words.html")
    assert status == 0 and "2D_5" in printed and "2D_5" in (tmp_path / "words.html").read_text()
    status, printed, _ = cli(*line[:2], ",".join(WORDS), *line[-4:], "--of", LAST, "--json", "-o", tmp_path / "a.png")
    assert set(json.loads(printed)) == {"spectrum", "cayley"} and (tmp_path / "a.png").exists()
    status, printed, _ = cli(*line, "--of", FIRST, "--remove", "2D_5", "--at", FIRST, "--json")
    assert '"2D_5"' not in json.dumps(json.loads(printed)["cayley"])
    assert "--at HOOK goes with" in cli(*line, "--remove", "2D_5")[2]
    assert "cannot be loaded" in cli("prompts", tmp_path, *line[2:])[2]


def test_words_and_templates_from_a_windows_file_are_the_same_prompts(words, tokenizer):
    lines = [f"\ufeff{WORDS[0]}\r", *(f"{word}\r\n" for word in WORDS[1:])]
    templates = [f"\ufeff{TEMPLATES[0]}", *TEMPLATES[1:]]
    saved = hooks.prompts(words.model, templates, lines, "C12", tokenizer=tokenizer)
    assert saved.names == words.names and saved.each == words.each
