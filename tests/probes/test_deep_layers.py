"""Graphs over the answer, and what feeds a deep layer."""

import json

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import mechdihedral as md
from mechdihedral import InputError, hooks, models, probes, tasks, viz
from mechdihedral.models import Architecture

ORDER = 13
FREQUENCIES = (2, 5)
PHASES = 2 * np.pi * np.arange(4) / 4


def planted_layers(mixing):
    """A quadratic MLP on C13. Each frequency has 16 neurons in layer 0, whose squares give layer 1 four cosines of a·b.

    Layer 1's neurons of the second frequency also get `mixing` times those of the first.
    """
    of_a, of_b = (each.ravel() for each in np.meshgrid(PHASES, PHASES))
    turns = 2 * np.pi * np.arange(ORDER)[:, None] / ORDER
    parts = np.concatenate([np.cos([f * turns + of_a, f * turns + of_b]) for f in FREQUENCIES], axis=2)
    to_answer = np.cos((of_a + of_b)[:, None] - PHASES) / 8
    between = np.zeros((32, 32))
    between[:, :8] = np.kron([[1, mixing], [0, 1]], to_answer)
    unembed = np.zeros((32, ORDER))
    unembed[:8] = np.hstack([np.cos(f * turns + PHASES) for f in FREQUENCIES]).T
    weights = {
        "embed.W_E": parts,
        "blocks.0.mlp.W_in": np.tile(np.eye(32), (2, 1)),
        "blocks.0.mlp.b_in": np.zeros(32),
        "blocks.1.mlp.W_in": between,
        "blocks.1.mlp.b_in": np.full(32, 10.0),
        "unembed.W_U": unembed,
        "unembed.b_U": np.zeros(ORDER),
    }
    architecture = Architecture(width=32, d_model=32, layers=2, activation="quadratic")
    return models.build(tasks.cyclic(ORDER), architecture, {k: torch.tensor(v).float() for k, v in weights.items()})


@pytest.fixture(scope="module")
def deep():
    return md.train("D12", layers=2, seed=0, progress=False)


def test_planted_graphs_over_the_answer_are_recovered():
    graphs = probes.cayley(planted_layers(mixing=0), layer=1, over="answer")
    assert graphs.explained == pytest.approx(1, abs=1e-3)
    assert {name: (graph.shape, graph.generators, graph.neurons.tolist()) for name, graph in graphs.items()} == {
        "2D_2": ("graph", ("r^7",), [0, 1, 2, 3]),
        "2D_5": ("graph", ("r^8",), [4, 5, 6, 7]),
    }
    assert not any("mix irreps" in note for note in graphs.notes)


def test_planted_links_and_mixing_are_recovered():
    found = probes.feeding(planted_layers(mixing=0.5))
    expected = {("2D_2", "2D_2"): 1, ("2D_5", "2D_2"): 0, ("2D_2", "2D_5"): 0.2, ("2D_5", "2D_5"): 0.8}
    assert {pair: link.share for pair, link in found.links.items()} == pytest.approx(expected, abs=1e-3)
    assert {pair: link.lost for pair, link in found.links.items()} == pytest.approx(expected, abs=0.01)
    assert "2D_5 is fed by 2D_5 and 2D_2" in found.headline() and found.headline().holds
    assert "The neurons of 2D_5 mix irreps: they also carry 2D_2 (20%)." in found.notes


def test_a_link_that_ablation_does_not_bear_out_is_not_confirmed():
    model = planted_layers(mixing=0)
    restore = ("blocks.1.mlp.hook_post", lambda post, hook: model.blocks[1].mlp.act_fn(seen[-1]))
    seen = []
    _, cache = model.run_with_cache(model.task.tokens)
    intact = cache["pre", 1]
    remember = (model.tokens_hook, lambda tokens, hook: seen.append(intact[model.task.rows(tokens)]))
    with model.hooks([remember, restore]):
        found = probes.feeding(model)
    assert found.links["2D_2", "2D_2"].feeds and not found.links["2D_2", "2D_2"].confirmed
    assert "confirms none" in found.headline() and not found.headline().holds


def test_the_loss_is_what_the_public_ablation_gives(deep):
    analysis = probes.Analysis(deep)
    link = max(probes.feeding(analysis).links.values(), key=lambda link: link.share)
    target = analysis.layer(1).members[link.target]

    def signal():
        values = deep.run_with_cache(deep.task.tokens)[1]["post", 1][:, -1, target]
        return values - values.mean(dim=0)

    intact = signal()
    with hooks.ablate(deep, link.source, layer=0, mode="mean"):
        left = float((signal() * intact).sum() / intact.square().sum())
    assert link.lost == pytest.approx(1 - left, abs=1e-3)


def test_the_summary_and_a_sweep_read_a_deep_layer_over_the_answer(deep):
    analysis = probes.Analysis(deep)
    first, second = probes.summary(analysis).layers
    assert isinstance(first, probes.CayleyGraphs) and second.over == "answer"
    values = deep.run_with_cache(deep.task.tokens)[1]["pre", 1][:, -1]
    by_answer = torch.stack([values[deep.task.labels == each].mean(0) for each in range(deep.task.order)])
    followed = float(by_answer.var(0, correction=0).sum() / values.var(0, correction=0).sum())
    assert followed > 0.5 and second.explained == pytest.approx(followed, abs=0.02)
    assert set(first) <= set(second) and second.headline().holds
    assert 'over="answer"' in probes.cayley(analysis, layer=1).headline()
    run, clusters = probes.columns(analysis)
    assert run["layer1_answer_irreps"] == list(second) and "layer0_answer_irreps" not in run
    for row in (row for row in clusters if row["layer"] == 1):
        assert row["answer_shape"] == second[row["irrep"]].shape and row["irrep"] in row["fed_by_confirmed"]


def test_a_first_layer_has_nothing_over_the_answer(deep):
    graphs = probes.cayley(deep, over="answer")
    assert not graphs and not graphs.headline().holds
    with pytest.raises(InputError, match="layer=1"):
        probes.feeding(deep, layer=0)
    with pytest.raises(InputError, match="inputs, answer"):
        probes.cayley(deep, over="b")


@pytest.mark.parametrize("task", ["D9", "random12"])
def test_an_untrained_model_and_a_memoriser_claim_nothing(task):
    if task == "D9":
        model = models.build(tasks.parse(task), Architecture(layers=2), seed=0)
    else:
        model = md.train(task, layers=2, steps=300, progress=False)
    for analysis in (probes.Analysis(model), probes.Analysis(model, force=True)):
        assert not probes.cayley(analysis, layer=1, over="answer").headline().holds
        assert not probes.feeding(analysis).headline().holds


def test_the_reference_model_has_an_irrep_with_no_cluster(reference):
    analysis = probes.Analysis(reference("D18_mlp_two_layers"))
    graphs = probes.summary(analysis).layers[1]
    assert graphs.explained == pytest.approx(0.66, abs=0.02) and graphs["2D_4"].share == pytest.approx(0.21, abs=0.01)
    assert {graph.dimensions for name, graph in graphs.items() if name.startswith("2D")} == {4}
    assert len(graphs["2D_4"].neurons) == 0 and any("2D_2 mix" in note and "2D_4" in note for note in graphs.notes)
    assert probes.feeding(analysis).links["2D_4", "2D_2"].confirmed


def test_from_the_command_line(cli, tmp_path):
    file = md.save(planted_layers(mixing=0.5), tmp_path / "deep.safetensors")
    rows = json.loads(cli("probe", file, "--layer", 1, "--over", "answer", "--json")[1])["rows"]
    assert [(row["irrep"], row["shape"]) for row in rows] == [("2D_2", "graph"), ("2D_5", "graph")]
    for figure in (["cayley", "2D_5", "--over", "answer"], ["cayley", "--over", "answer"], ["feeding"]):
        assert cli("plot", file, *figure, "--layer", 1, "-o", tmp_path / "figure.svg")[0] == 0
    assert "leave out --over" in cli("probe", file, "-p", "hinges", "--over", "answer")[2]
    joint = ["joint", "2D_5", "--over", "answer", "--layer", 1]
    assert "over the inputs" in cli("plot", file, *joint, "-o", tmp_path / "x.svg")[2]


def test_the_report_shows_the_graphs_over_the_answer_and_the_links(visit):
    with visit(viz.report(planted_layers(mixing=0.5)).html) as page:
        expect(page.locator(".findings")).to_contain_text("Over the answer, 2D_2 and 2D_5 form Cayley graphs")
        expect(page.locator(".findings")).to_contain_text("2D_5 is fed by 2D_5 and 2D_2")
        card = page.locator(".card", has_text="2D_5, layer 1")
        expect(card.locator("circle")).to_have_count(ORDER)
        expect(page.locator("h2#feeding")).to_be_attached()
