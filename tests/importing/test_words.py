"""`attach` for sequence models: its hooks against the modules' own passes, and its edits against loops by hand."""

import copy
from functools import partial
from importlib.metadata import version

import numpy as np
import pytest
import sequence_models as theirs
import torch
from running_models import REFERENCES, reference_module
from sequence_models import WIDTH
from torch import nn

from mechdihedral import InputError, hooks, tasks

TASK = tasks.running("S3", length=8)
WORDS = TASK.sample(5, length=7)[0]
KINDS = [(nn.RNN, {}), (nn.RNN, {"nonlinearity": "relu"}), (nn.GRU, {}), (nn.LSTM, {})]


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def close(found, expected):
    return found.shape == expected.shape and torch.allclose(found, expected, atol=1e-5)


def halving(position):
    def halve(values, hook):
        return torch.cat([values[:, :position], values[:, position : position + 1] / 2, values[:, position + 1 :]], 1)

    return halve


def with_start_token(tokens):
    return nn.functional.pad(tokens + 1, (1, 0))


def as_cell(rnn):
    """Torch's own cell, with the weights of a fused layer's first layer."""
    kind = {nn.RNN: nn.RNNCell, nn.GRU: nn.GRUCell, nn.LSTM: nn.LSTMCell}[type(rnn)]
    cell = kind(4, WIDTH, **({"nonlinearity": rnn.nonlinearity} if kind is nn.RNNCell else {}))
    cell.load_state_dict({name.removesuffix("_l0"): weight for name, weight in rnn.state_dict().items()})
    return cell


class TestFusedLayers:
    @pytest.mark.parametrize(("kind", "options"), KINDS)
    def test_the_preactivations_are_those_of_torchs_equations(self, kind, options):
        module = theirs.Fused(kind, batch_first=True, **options)
        _, cache = hooks.attach(module, TASK).run_with_cache(WORDS)
        cell = as_cell(module.rnn)
        states = module.run(WORDS, None)[0]
        before = nn.functional.pad(states, (0, 0, 1, -1))
        from_input = nn.functional.linear(module.embed(WORDS), cell.weight_ih, cell.bias_ih).split(WIDTH, -1)
        from_state = nn.functional.linear(before, cell.weight_hh, cell.bias_hh).split(WIDTH, -1)
        if kind is nn.GRU:
            by_hand = from_input[2] + (from_input[0] + from_state[0]).sigmoid() * from_state[2]
        else:
            candidate = 2 if kind is nn.LSTM else 0
            by_hand = from_input[candidate] + from_state[candidate]
        assert close(cache["pre", 0], by_hand)
        assert close(cache["post", 0], states)

    @pytest.mark.parametrize("shape", [{"batch_first": True, "bias": False}, {"num_layers": 3, "start": True}])
    @pytest.mark.parametrize(("kind", "options"), KINDS)
    def test_an_edit_of_the_state_is_a_restart_of_the_kernel(self, kind, options, shape):
        module = theirs.Fused(kind, **options, **shape)
        model = hooks.attach(module, TASK)
        _, state = module.run(WORDS[:, :3], module.first_state(len(WORDS)))
        _, cache = model.run_with_cache(WORDS)
        halved = tuple(part / 2 for part in state) if kind is nn.LSTM else state / 2
        by_hand = module.head(module.run(WORDS[:, 3:], halved)[0])

        def halve(values, hook):
            return values.index_copy(1, torch.tensor([2]), cache[hook.name][:, 2:3] / 2)

        edited = model.run_with_hooks(WORDS, fwd_hooks=[(name, halve) for name in model.carried])
        assert len(model.carried) == module.rnn.num_layers * (2 if kind is nn.LSTM else 1)
        assert close(edited[:, 3:], by_hand)
        assert close(edited[:, :2], module(WORDS)[:, :2])
        assert close(model.readout(-1).weights, module.head.weight.T)

    def test_an_edit_of_the_preactivations_flows_on(self):
        module = theirs.Fused(nn.RNN, batch_first=True)
        state = module.run(WORDS[:, :3], None)[1]
        by_hand = module.head(module.run(WORDS[:, 3:], (state.atanh() / 2).tanh())[0])
        edited = hooks.attach(module, TASK).run_with_hooks(WORDS, fwd_hooks=[("blocks.0.mlp.hook_pre", halving(2))])
        assert close(edited[:, 3:], by_hand)

    def test_the_steps_are_linear_in_the_length(self, monkeypatch):
        model = hooks.attach(theirs.Fused(nn.GRU, batch_first=True), TASK)
        steps = []
        lerp = torch.lerp
        monkeypatch.setattr(torch, "lerp", lambda *arguments: steps.append(1) or lerp(*arguments))
        with hooks.ablate(model, [0], position=100):
            steps.clear()
            model.run_with_cache(TASK.sample(2, length=300)[0])
        assert len(steps) == 300 + 200

    def test_layers_picks_the_neurons_and_the_state_stays_whole(self):
        model = hooks.attach(theirs.Fused(nn.GRU, num_layers=2), TASK, layers="rnn:1")
        assert model.n_layers == 1
        assert model.carried == ("blocks.0.mlp.hook_state", "blocks.0.mlp.hook_post")

    @pytest.mark.parametrize("reads", ["last output", "last state", "mean"])
    @pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM])
    def test_on_a_table(self, kind, reads):
        class OfPairs(theirs.Fused):
            def forward(self, tokens):
                outputs, state = self.run(tokens, None)
                last_state = (state[0] if kind is nn.LSTM else state)[-1]
                return self.head(
                    {"last output": outputs[:, -1], "last state": last_state, "mean": outputs.mean(1)}[reads]
                )

        module = OfPairs(kind, num_layers=2, batch_first=True)
        model = hooks.attach(module, "D3")
        tokens = model.task.tokens
        logits, cache = model.run_with_cache(tokens)
        assert close(logits[:, -1], module(tokens))
        assert close(cache["post", 1][:, -1] @ model.readout(1).weights + module.head.bias, module(tokens))
        with hooks.ablate(model, range(WIDTH), layer=0, position=0):
            assert not close(model(tokens), logits)

    @pytest.mark.parametrize(
        ("options", "message"), [({"bidirectional": True}, "sees later tokens"), ({"proj_size": 2}, "proj_size")]
    )
    def test_what_is_refused(self, options, message):
        with pytest.raises(InputError, match=message):
            hooks.attach(theirs.Fused(nn.LSTM, **options), TASK)

    def test_packed_sequences_are_refused(self):
        class Packed(theirs.Fused):
            def forward(self, tokens):
                lengths = [tokens.shape[1]] * len(tokens)
                packed = nn.utils.rnn.pack_padded_sequence(self.embed(tokens), lengths, batch_first=True)
                return self.head(nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0])

        with pytest.raises(InputError, match="packed"):
            hooks.attach(Packed(nn.GRU), TASK)


class TestLoops:
    @pytest.mark.parametrize(
        ("kind", "carried"),
        [
            (theirs.Elman, ["0.mlp.hook_post"]),
            (theirs.InPlace, None),
            (theirs.Gated, None),
            (theirs.Cells, ["0.mlp.hook_cell", "0.mlp.hook_post", "1.mlp.hook_post"]),
            (theirs.OneAtATime, ["0.mlp.hook_post", "1.mlp.hook_post"]),
            (theirs.Matrices, ["0.mlp.hook_state"]),
        ],
    )
    def test_the_state_is_read_and_edited_as_by_hand(self, kind, carried):
        module = kind()
        model = copy.deepcopy(hooks.attach(module, TASK))
        states = []
        module(WORDS, lambda _, state: states.append(state) or state)
        by_part = [torch.stack(part, 1).flatten(2) for part in zip(*states, strict=True)]
        _, cache = model.run_with_cache(WORDS)
        assert carried is None or model.carried == tuple(f"blocks.{name}" for name in carried)
        assert all(close(cache[name], part) for name, part in zip(model.carried, by_part, strict=True))

        def halve(position, values, hook):
            return values.index_copy(1, torch.tensor([position]), cache[hook.name][:, position, None] / 2)

        def halve_by_hand(position, at, state):
            return [part / 2 for part in state] if at == position else state

        for position in (0, 3):
            edited = model.run_with_hooks(WORDS, fwd_hooks=[(name, partial(halve, position)) for name in model.carried])
            assert close(edited, module(WORDS, partial(halve_by_hand, position)))

    def test_an_edit_of_every_position_builds_on_the_earlier_ones(self):
        module = theirs.Elman()
        model = hooks.attach(module, TASK)
        edited = model.run_with_hooks(WORDS, fwd_hooks=[("blocks.0.mlp.hook_post", lambda values, hook: values / 2)])
        assert close(edited, module(WORDS, lambda _, state: [state[0] / 2]))

    def test_what_follows_a_loop_is_found_at_every_length(self):
        module = theirs.TwoLoops()
        model = hooks.attach(module, TASK)
        assert model.carried == ("blocks.0.mlp.hook_post", "blocks.1.mlp.hook_post")
        for length in (1, 2, 23):
            words, _ = TASK.sample(3, length=length)
            _, cache = model.run_with_cache(words)
            assert close(cache["pre", 1][:, 0], cache["post", 0][:, 0] @ module.weights[1])
            assert close(cache["pre", 2], cache["post", 1] @ module.weights[4])
            assert close(module.head(cache["post", 2]), module(words))

    def test_a_submodule_that_runs_in_the_loop_and_after_it(self):
        class Shared(theirs.Elman):
            def __init__(self):
                super().__init__()
                self.act = nn.Tanh()
                self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), self.act, self.head)

            def step(self, given, state):
                return [self.act(self.W(given) + self.U(state[0]))]

        module = Shared()
        logits, cache = hooks.attach(module, TASK).run_with_cache(WORDS)
        assert close(module.head[:2](cache["post", 0]), cache["post", 1])
        assert close(module.head[2](cache["post", 1]), logits)

    def test_a_norm_in_the_loop_divides_each_position_by_its_own_scale(self):
        class Normed(theirs.Elman):
            def forward(self, tokens):
                state = torch.zeros(len(tokens), WIDTH)
                logits = []
                for given in self.embed(tokens).unbind(1):
                    (state,) = self.step(given, [state])
                    logits.append(self.head(nn.functional.rms_norm(state, [WIDTH])))
                return torch.stack(logits, 1)

        module = Normed()
        model = hooks.attach(module, TASK)
        readout = model.readout(0)
        logits, cache = model.run_with_cache(WORDS)
        assert close(cache["post", 0] / cache[readout.scale] @ readout.weights + module.head.bias, logits)

    @pytest.mark.parametrize("hidden", ["a sum over the word", "an earlier token"])
    def test_a_state_that_is_not_whole_is_not_claimed(self, hidden):
        class Hidden(theirs.Elman):
            def forward(self, tokens):
                given = self.embed(tokens)
                other = (
                    given.cumsum(1)
                    if hidden == "a sum over the word"
                    else nn.functional.pad(given, (0, 0, 2, 0))[:, :-2]
                )
                return super().forward(tokens) + self.head(other)

        model = hooks.attach(Hidden(), TASK)
        assert model.carried == ()
        assert any("No state was found" in note for note in model.notes)
        with pytest.raises(InputError, match="no step"):
            model.step()

    @pytest.mark.parametrize("build", [theirs.Elman, lambda: theirs.Fused(nn.LSTM)])
    def test_a_start_token_is_no_position(self, build):
        module = build()
        model = hooks.attach(module, TASK, encode=lambda tokens: nn.functional.pad(tokens, (1, 0)))
        logits, cache = model.run_with_cache(WORDS)
        assert model.carried
        assert close(logits, module(nn.functional.pad(WORDS, (1, 0)))[:, 1:])
        assert close(module.head(cache["post", 0]), logits)


class TestTransformers:
    @pytest.mark.parametrize("build", [theirs.Encoder, lambda: theirs.Encoder(norm_first=True), theirs.Unblocked])
    def test_the_residual_stream(self, build):
        module = build().eval()
        model = hooks.attach(module, TASK)
        _, cache = model.run_with_cache(WORDS)
        shown = [cache["resid_pre", 0], cache["resid_post", 0], cache["resid_post", 1]]
        assert all(map(close, shown, module.streams(WORDS)))
        assert close(cache["resid_pre", 1], cache["resid_post", 0])
        assert model.carried == ()

        patch = [("blocks.0.hook_resid_post", lambda values, hook: cache[hook.name])]
        assert close(model.run_with_hooks(WORDS.flip(0), fwd_hooks=patch), module(WORDS))

    @pytest.mark.parametrize("longest", [3, 9])
    def test_the_task_fits_the_longest_input(self, longest):
        model = hooks.attach(theirs.Encoder(longest=longest), "S3:running")
        assert (model.longest_input, model.task.length, model.n_layers) == (longest, longest, 2)
        with pytest.raises(InputError, match=f"1 to {longest}"):
            model(TASK.sample(1, length=longest + 1)[0])

    @pytest.mark.bridge
    @pytest.mark.filterwarnings("ignore:HookedTransformer is deprecated")
    def test_transformer_lenss_own_hooks_leave_out_a_start_token(self):
        import transformer_lens as lens
        from transformer_lens.model_bridge import TransformerBridge

        sizes = {"n_layers": 2, "d_model": 8, "d_head": 4, "n_heads": 2, "d_vocab": 7, "n_ctx": 9, "act_fn": "relu"}
        if version("transformer-lens").startswith("3."):
            module = lens.HookedTransformer(lens.HookedTransformerConfig(**sizes, device="cpu"))
        else:
            module = TransformerBridge.boot_native(lens.TransformerBridgeConfig(**sizes, device="cpu"))
        model = hooks.attach(module, TASK, encode=with_start_token, classes=slice(1, None))
        _, own = module.run_with_cache(with_start_token(WORDS))
        _, cache = model.run_with_cache(WORDS)
        assert model.longest_input == 8
        assert close(cache["resid_post", 1], own["blocks.1.hook_resid_post"][:, 1:])
        assert close(cache["pattern", 0], own["blocks.0.attn.hook_pattern"][:, :, 1:])

    @pytest.mark.parametrize("name", ["GPT2", "GPTNeoX"])
    def test_hugging_face_with_a_start_token(self, name):
        import transformers

        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 12}
        config = getattr(transformers, f"{name}Config")(vocab_size=7, intermediate_size=32, **sizes)
        module = transformers.AutoModelForCausalLM.from_config(config).eval()
        model = hooks.attach(module, TASK, encode=with_start_token, classes=slice(1, None))
        own = module(with_start_token(WORDS), output_hidden_states=True)
        logits, cache = model.run_with_cache(WORDS)
        assert model.longest_input == 11
        assert close(logits, own.logits[:, 1:, 1:])
        assert close(cache["resid_pre", 0], own.hidden_states[0][:, 1:])
        assert close(cache["resid_post", 0], own.hidden_states[1][:, 1:])
        assert {"hook_embed", "blocks.1.hook_resid_post", "blocks.1.mlp.hook_scale"} < set(cache)
        assert {value.shape[:2] for value in cache.values()} == {WORDS.shape}
        assert model.readout(1).to_logits

        edited = model.run_with_hooks(WORDS, fwd_hooks=[("blocks.0.hook_resid_post", halving(2))])
        block = (module.transformer.h if name == "GPT2" else module.gpt_neox.layers)[0]
        with block.register_forward_hook(lambda block, inputs, output: halving(3)(output, None)):
            assert close(edited, module(with_start_token(WORDS)).logits[:, 1:, 1:])

    def test_one_length_only_is_refused(self):
        module = theirs.Encoder()
        module.embed.register_forward_hook(lambda embed, inputs, vectors: vectors + module.place.weight)
        with pytest.raises(InputError, match="words of any length"):
            hooks.attach(module, TASK)

    def test_one_that_sees_later_tokens_is_refused(self):
        with pytest.raises(InputError, match="depends on the later token"):
            hooks.attach(theirs.Encoder(causal=False), TASK)

    def test_one_answer_for_a_whole_word_is_refused(self):
        module = theirs.Encoder()
        module.register_forward_hook(lambda module, inputs, logits: logits[:, -1])
        with pytest.raises(InputError, match="logits for each token"):
            hooks.attach(module, TASK)


def is_always_right(model):
    words, labels = model.task.sample(20, length=30)
    return torch.equal(model(words).argmax(-1), labels)


class TestReadingTheGroup:
    GROUP = tasks.resolve("S4").group
    SHUFFLED = np.random.default_rng(0).permutation(24)
    GENERATED = tasks.running("S4", generators=GROUP.generators)

    @pytest.mark.parametrize("task", ["S4:running", None])
    def test_an_order_of_its_own(self, task):
        model = hooks.attach(theirs.Automaton(self.GROUP, self.SHUFFLED, self.SHUFFLED.argsort()), task)
        assert model.task.label == "S4:running"
        assert is_always_right(model)

    @pytest.mark.parametrize("shuffled", [False, True])
    @pytest.mark.parametrize("tokens", ["classes", "generators", "generators, reversed"])
    def test_only_generators_are_tokens(self, tokens, shuffled):
        classes = self.SHUFFLED if shuffled else np.arange(24)
        alphabet = self.GENERATED.alphabet
        untrained = np.where(np.isin(classes.argsort(), alphabet), classes.argsort(), alphabet[0])
        letters = {"classes": untrained, "generators": alphabet, "generators, reversed": alphabet[::-1].copy()}[tokens]
        model = hooks.attach(theirs.Automaton(self.GROUP, classes, letters), self.GENERATED)
        assert model.task.generators == self.GENERATED.generators
        assert is_always_right(model)
        assert model.carried

    @pytest.mark.parametrize("task", ["S4:running", None])
    @pytest.mark.parametrize("shuffled", [False, True])
    def test_the_generators_are_read_from_the_answers(self, shuffled, task):
        classes = self.SHUFFLED if shuffled else np.arange(24)
        model = hooks.attach(theirs.Automaton(self.GROUP, classes, self.GENERATED.alphabet), task)
        assert model.task.group.name == "S4" and len(model.task.generators) == 2
        assert shuffled or model.task.generators == self.GENERATED.generators
        assert is_always_right(model)

    def test_an_element_with_no_token_is_refused(self):
        model = hooks.attach(theirs.Automaton(self.GROUP, range(24), self.GENERATED.alphabet), self.GENERATED)
        with pytest.raises(InputError, match="generators only"):
            model(model.task.encode(0))

    @pytest.mark.parametrize("letters", [range(24), GENERATED.alphabet])
    def test_a_wrong_group_is_named(self, letters):
        with pytest.raises(tasks.WrongGroup, match="table of S4, not D12"):
            hooks.attach(theirs.Automaton(self.GROUP, range(24), letters), "D12:running")

    @pytest.mark.parametrize("name", ["S3", "S4"])
    def test_a_tracker_of_the_sign_is_taken_in_the_tasks_order(self, name):
        group = tasks.resolve(name).group
        classes = np.where(group.irreps["sign"].character > 0, 0, 1)
        module = theirs.Automaton(group, classes, range(group.order))
        model = hooks.attach(module, f"{name}:running")
        words, _ = model.task.sample(5)
        assert torch.equal(model(words), module(words))
        assert "has not reached 100%" in " ".join(model.notes)

    def test_without_a_task_a_module_at_chance_is_asked_about(self):
        with pytest.raises(InputError, match="For running products, give a task"):
            hooks.attach(theirs.Automaton(self.GROUP, [0] * 24, range(24)))

    @pytest.mark.parametrize(("forgotten", "outcome"), [(24, "S4"), (12, None)])
    def test_a_table_or_running_products(self, forgotten, outcome):
        module = theirs.Automaton(self.GROUP, range(24), range(24))

        def forget(module, inputs, logits):
            logits[:, 2:, :forgotten] = 0

        module.register_forward_hook(forget)
        if outcome:
            assert hooks.attach(module).task.label == outcome
        else:
            with pytest.raises(InputError, match='Is its task "S4" or "S4:running"'):
                hooks.attach(module)

    @pytest.mark.parametrize("options", [{"equals_token": True}, {"train_mask": [0, 1]}])
    def test_what_only_a_table_has_is_refused(self, options):
        with pytest.raises(InputError, match="leave out"):
            hooks.attach(theirs.Elman(), TASK, **options)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_models(reference_folder, name):
    module = reference_module(reference_folder, name)
    model = hooks.attach(module, f"{name.partition('_')[0]}:running")
    words, _ = model.task.sample(8, length=12)
    logits, cache = model.run_with_cache(words)
    assert torch.allclose(logits, module(words), atol=1e-4)
    if name == "S3_transformer":
        assert model.longest_input == 12
        assert close(cache["resid_post", 2], module.streams(words)[3])
    else:
        assert close(cache[model.carried[0]], module.states(words))
