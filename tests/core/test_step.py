"""`model.step()` is a model of two factors, on which every probe, hook and figure works."""

import copy

import pytest
import torch
from automata import automaton, exact

import mechdihedral as md
from mechdihedral import InputError, hooks, probes
from mechdihedral.notes import cautions
from mechdihedral.viz.reporting.findings import findings

TASK = md.tasks.running("D6", length=8)
POST = hooks.names.post(0)


def built(kind, **settings):
    return md.models.build(TASK, md.models.Architecture(kind, width=12, d_model=8, **settings), seed=1)


@pytest.fixture(scope="module")
def step():
    return exact(TASK).step()


def test_an_exact_automatons_step_is_the_groups_table(step):
    assert step.task.same_table(md.tasks.dihedral(6))
    assert probes.performance(step).accuracy == 1
    assert step.explained == pytest.approx(1)
    assert step.explained_by_product == pytest.approx(5 / 93, abs=0.01)  # 8 cosets and 96 neurons, in three sets
    assert "100.0% of the real states" in step.notes[0] and not cautions(step.notes)


def test_a_tracker_of_cosets_and_an_untrained_model_come_with_a_warning():
    for model in (automaton(TASK, [TASK.group.subgroup("s")]), built("gru")):
        assert "unsolved" in [note.kind for note in model.step().notes]
    assert any("says little" in note for note in cautions(built("linear_rnn").step().notes))


def test_it_is_the_cell_on_the_mean_states():
    model = built("rnn")
    step = model.step()
    layer = model.blocks[0].mlp
    a, b = step.task.tokens.T
    pre = step.means[a] @ layer.W_rec + model.W_E[b] @ layer.W_in + layer.b_in
    logits, cache = step.run_with_cache(step.task.tokens)
    torch.testing.assert_close(cache["pre", 0][:, 0], pre)
    torch.testing.assert_close(logits[:, 0], pre.relu() @ model.W_U + model.b_U)


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm", "linear_rnn"])
def test_from_a_real_state_it_gives_the_models_own_next_values(kind):
    model = built(kind, layers=2)
    step = model.step()
    tokens, labels = TASK.sample(6)
    _, real = model.run_with_cache(tokens)
    state = torch.cat([real[name][:, 4:5] for name in model.carried], dim=-1)
    with step.hooks([("hook_carried", lambda mean, hook: state)]):
        _, cache = step.run_with_cache(torch.stack([labels[:, 4], tokens[:, 5]], dim=1))
    for name in set(real) - {"hook_tokens"}:
        torch.testing.assert_close(cache[name], real[name][:, 5:6])


@pytest.mark.parametrize("kind", ["planted", "linear_rnn"])
def test_every_probe_and_figure_of_a_table_works(step, kind):
    step = step if kind == "planted" else built(kind, layers=2).step()
    analysis = probes.Analysis(step, force=True)
    given = {"decompose": ["r", "s"], "neuron": [0], "compare": [step]}
    refused = {name for name, probe in probes.registered().items() if probe.obstacle(analysis)}
    of_an_mlp = probes.Analysis(md.models.build(step.task, md.models.Architecture(width=8)))
    assert refused <= {name for name, probe in probes.registered().items() if probe.obstacle(of_an_mlp)}
    for name, probe in probes.registered().items():
        if name in refused or not (probe.stands_alone or name in given):
            continue
        result = probe.run(analysis, *given.get(name, []))
        assert str(result) and result.to_json()
        for plot in probe.plots if kind == "planted" else ():
            results = [*(probes.registered()[earlier].run(analysis) for earlier in plot.after), result]
            if plot.of == "cluster":
                results = [each["2D_2"] for each in results]
            assert plot.function(*results) is not None


def test_every_intervention_works(step):
    tokens = step.task.tokens
    every = range(step.means.shape[1])

    def answers(intervention):
        with intervention:
            return step(tokens)[:, -1].argmax(dim=-1)

    assert answers(hooks.ablate(step, every)).unique().tolist() == [0]
    assert answers(hooks.keep_only(step, every, mode="resample")).equal(step.task.labels)
    assert answers(hooks.patch(step, every, step.task.encode("r", "s"))).unique().tolist() == [
        step.task.element("sr^5")
    ]
    assert answers(hooks.steer(step, every, a="r")).tolist() == step.task.table[1, step.task.labels].tolist()
    assert answers(hooks.substitute(step, probes.sinusoids(step, force=True, irreps="all"))).equal(step.task.labels)
    assert answers(hooks.project(step, "hook_carried", keep=["rp", "2D_2"])).equal(step.task.labels)
    for name in ("hook_carried", "hook_embed", "W_E", POST):
        assert (answers(hooks.project(step, name, keep=["rp"])) == step.task.labels).float().mean() < 0.9
    assert not step.active_hooks()


def test_it_keeps_to_the_weights_that_it_was_made_from():
    model = exact(TASK)
    step = model.step()
    model.W_U.data.zero_()
    assert probes.performance(copy.deepcopy(step)).accuracy == 1


def test_tokens_that_were_never_seen_are_held_out_with_a_warning():
    task = md.tasks.running("D6", length=2, generators=["r", "s"])  # too short to reach every element
    model = exact(task)
    model.W_E.data[2:6] = model.W_E.data[7:] = 0
    step = model.step()
    scores = probes.performance(step).scores
    assert scores["train_accuracy"] == 1 and scores["test_accuracy"] < 0.5
    (warning,) = cautions(step.notes)
    assert "only tokens are r and s" in warning
    opening = findings(probes.survey(step))[0]
    assert "nothing below is evidence" in opening and "memorised" not in opening


def test_what_has_no_step_is_refused(step):
    with pytest.raises(InputError, match="a transformer reads"):
        built("transformer").step()
    with pytest.raises(InputError, match="is for a model of running products"):
        step.step()
    model = built("rnn")
    with hooks.ablate(model, [0], position=2), pytest.raises(InputError, match="bare model"):
        model.step()
    with pytest.raises(InputError, match="takes pairs"):
        step(TASK.sample(2)[0])


def test_a_steps_trajectory_asks_for_no_training_rows():
    model = md.train(TASK, "rnn", width=12, steps=4, snapshots=2, progress=False)
    rise = probes.trajectory(model.step(), force=True)
    assert len(rise.losses) == 2 and not any("train_mask" in note for note in rise.notes)
