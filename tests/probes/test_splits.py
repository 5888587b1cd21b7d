"""Figure 7 by irrep, and the choice between that and the split by cluster."""

import json

import numpy as np
import own_models as own
import pytest
import torch
from exact import hinge_model

from mechdihedral import InputError, hooks, models, probes, tasks
from mechdihedral.probes.logits.contributions import contributions


def every_input(model, by=None):
    return contributions(probes.Analysis(model), torch.arange(model.task.size), by=by)


def all_votes_hold(every):
    rows = np.arange(len(every.answers))
    return np.mean(np.all([vote.marks[rows, every.answers] for vote in every.votes.values()], axis=0))


class Table(torch.nn.Module):
    """Looks its logits up, and so has no neurons."""

    def __init__(self, task, logits):
        super().__init__()
        self.order = task.order
        self.logits = torch.nn.Parameter(torch.as_tensor(logits).float())

    def forward(self, tokens):
        return self.logits[tokens[:, 0] * self.order + tokens[:, 1]]


def without_neurons(task, logits):
    return hooks.attach(Table(task, logits), task, layers=[])


def logits_of(task, alphas):
    return hinge_model(task, alphas)(task.tokens)[:, -1].detach().numpy()


@pytest.mark.parametrize(
    ("group", "alphas"), [("D15", {"2D_5": 2, "2D_3": 3}), ("S4", {"2D_a": 2, "standard": 3}), ("C9", {"2D_2": 2})]
)
def test_planted_rows_are_recovered_with_no_neurons(group, alphas):
    task = tasks.parse(group)
    planted = {name: logits_of(task, {name: alpha}) for name, alpha in alphas.items()}
    model = without_neurons(task, sum(planted.values()) + 7)
    every = every_input(model)
    assert list(every.rows) == [*alphas, "rest"] and "no neurons" in every.notes[0]
    for name, row in planted.items():
        assert np.allclose(every.rows[name], row, atol=1e-4)
    assert np.allclose(every.rest["constant"], 7, atol=1e-4) and np.allclose(sum(every.rest.values()), 7, atol=1e-4)
    assert all_votes_hold(every) == 1
    assert probes.algorithm(model).explained == pytest.approx(1, abs=1e-5)
    with pytest.raises(InputError, match='no neurons.*by="irrep"'):
        probes.decompose(model, 0, 0, by="cluster")


def test_a_faint_irrep_has_a_row_and_no_vote():
    task = tasks.dihedral(15)
    model = without_neurons(task, logits_of(task, {"2D_5": 3, "2D_3": 3, "2D_6": -0.5}))
    parts = probes.decompose(model, 4, 17)
    assert "2D_6" in parts.rows and list(parts.votes) == ["2D_5", "2D_3"] and "Too faint to vote: 2D_6" in str(parts)
    assert parts.headline().holds


def test_the_split_by_irrep_reads_no_neurons_unless_an_irrep_is_faint():
    model = hinge_model(tasks.dihedral(15), {"2D_5": 2, "2D_3": 3})
    _, cache = model.run_with_cache(model.task.tokens, names_filter=lambda name: "mlp" not in name)
    assert list(probes.decompose(cache, 1, 2, by="irrep").votes) == ["2D_5", "2D_3"]
    with pytest.raises(InputError, match="The cache lacks blocks.0.mlp"):
        probes.decompose(cache, 1, 2, by="cluster")


def test_the_choice_does_not_depend_on_whether_the_votes_are_right():
    model = hinge_model(tasks.dihedral(7), {"sign": -2, "2D_1": -3})
    parts = probes.decompose(model, 1, 2)
    assert parts.by == "cluster" and parts.misses == ("sign", "2D_1") and not parts.headline().holds


def test_clusters_that_write_in_other_irreps_are_not_faithful():
    task = tasks.dihedral(7)
    model = hinge_model(task, {"2D_1": 3, "2D_2": 3})
    assert probes.decompose(model, 1, 2).by == "cluster"
    with torch.no_grad():
        model.unembed.W_U.copy_(model.unembed.W_U.roll(8, dims=0))  # each cluster gets the other's outgoing weights
    parts = probes.decompose(model, 1, 2)
    assert parts.by == "irrep" and "each in its own irrep, explain only" in parts.notes[0]
    assert probes.decompose(model, 1, 2, by="cluster").notes[0].is_caution


def test_a_lookup_tables_votes_are_no_evidence():
    task = tasks.dihedral(9)
    model = without_neurons(task, 10 * np.eye(18)[task.labels])
    every = every_input(model)
    assert all_votes_hold(every) == 1 and not every.claim().holds
    assert not probes.decompose(model, 1, 2).headline().holds
    assert probes.survey(model).contributions is None


@pytest.mark.parametrize(
    ("task", "architecture"),
    [("D5", "rnn"), ("D5:a/b", "mlp"), (tasks.dihedral(3, length=3), "transformer")],
)
def test_rows_add_up_on_every_input(task, architecture):
    task = tasks.parse(task) if isinstance(task, str) else task
    model = models.build(task, models.Architecture(architecture, width=16, layers=2))
    every = every_input(model, by="irrep")
    assert len(every.votes) > 1
    assert np.allclose(sum(every.rows.values()), model(task.tokens)[:, -1].detach(), atol=1e-5)
    assert np.allclose(sum(every.rest.values()), every.rows["rest"], atol=1e-5)


def test_the_shell_chooses_the_split(cli, checkpoint, tmp_path):
    code, out, _ = cli("explain", checkpoint, "r^5", "sr^3", "--by", "irrep", "--json", "-o", tmp_path / "a.html")
    assert code == 0 and json.loads(out)["by"] == "irrep"
    assert cli("plot", checkpoint, "decompose", "r^5", "sr^3", "--by", "irrep", "-o", tmp_path / "b.html")[0] == 0
    assert (tmp_path / "a.html").read_text() == (tmp_path / "b.html").read_text()
    assert "cluster, irrep" in cli("explain", checkpoint, 0, 1, "--by", "x", "-o", tmp_path / "c.html")[2]
    assert "Give the factors" in cli("plot", checkpoint, "decompose", "-o", tmp_path / "c.png")[2]
    assert "leave out --by" in cli("plot", checkpoint, "algorithm", "--by", "irrep", "-o", tmp_path / "c.png")[2]


@pytest.mark.parametrize("name", ["D18_mlp", "D15_mlp", "D18_transformer"])
def test_the_papers_models_keep_the_papers_split(reference, name):
    assert probes.decompose(reference(name), 0, 1).by == "cluster"


def test_a_deep_model_has_a_row_for_the_irrep_without_a_cluster(reference):
    every = every_input(reference("D18_mlp_two_layers"))
    assert every.by == "irrep" and "2D_4" in every.votes and all_votes_hold(every) == 1
    assert every.rest["other irreps"].var() < 0.05 * (every.logits - every.rest["constant"]).var()


def test_a_public_transformers_votes_hold_by_irrep_and_not_by_cluster(reference_folder):
    module = own.Decoder(order=97, width=128, neurons=512)
    state = torch.load(reference_folder / "outside" / "porth_C97_T.pt", weights_only=True, map_location="cpu")
    module.load_state_dict(state | {"blocks.0.attn.causal_mask": module.blocks[0].attn.causal_mask})
    analysis = probes.Analysis(hooks.attach(module, "C97", equals_token=True))
    chosen, by_cluster = (contributions(analysis, torch.arange(97**2), by=by) for by in (None, "cluster"))
    assert chosen.by == "irrep" and all_votes_hold(chosen) > 0.99 and chosen.claim().holds
    assert all_votes_hold(by_cluster) < 0.01 and not by_cluster.claim().holds
