"""This project's own files."""

import errno
import json
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
import torch
from architectures import every_architecture
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import mechdihedral as md
from mechdihedral import InputError, groups, models, tasks
from mechdihedral.models import Architecture
from mechdihedral.notes import Note

DATA = Path(__file__).parent.parent / "data"


@every_architecture
def test_a_round_trip_gives_identical_logits(architecture, tmp_path):
    model = md.train(tasks.dihedral(3, length=3), architecture, steps=3, snapshots=2, seed=9)
    loaded = md.load(md.save(model, tmp_path / "run.safetensors"))
    assert torch.equal(loaded(model.task.tokens), model(model.task.tokens))
    assert loaded.architecture == architecture and loaded.run.to_dict() == model.run.to_dict()
    assert np.array_equal(loaded.run.train_mask, model.run.train_mask)
    assert np.array_equal(loaded.run.snapshots[3]["embed.W_E"], models.weights_of(model)["embed.W_E"])


D3 = groups.Dihedral(3)
MINE = groups.Group("Mine", D3.table, "uvwxyz", characters={"flip": D3.irreps["sign"].character})


class Renamed(groups.Dihedral):
    def _find_irreps(self):
        return [replace(irrep, name=irrep.name.replace("sign", "flip")) for irrep in super()._find_irreps()]


class Commutators(tasks.Task):
    @cached_property
    def labels(self):
        table = self.group.table
        products = table[table, self.group.inverse[table.T]].ravel()
        return torch.tensor(products).repeat_interleave(self.order ** (self.length - 2))


TASKS = {
    "random": tasks.random_table(6, seed=3),
    "product": tasks.parse("C2xQ8"),
    "table": tasks.from_table(groups.by_name("A4").table.T, [f"=g{i}</b>" for i in range(12)]),
    "our table": tasks.from_table(D3.table, "uvwxyz"),
    "Group": tasks.from_group(MINE),
    "another group's name": tasks.from_group(groups.Group("C6", D3.table, groups.Cyclic(6).names)),
    "a name of one's own": tasks.from_group(groups.dicyclic(2, "Hamilton")),
    "product with a Group": tasks.from_group(groups.direct_product(MINE, groups.Cyclic(2))),
    "subclass of a group": tasks.from_group(Renamed(3)),
    "Task": tasks.Task("a/b", D3, D3.table[:, D3.inverse], length=3),
    "subclass of Task": Commutators("commutators", D3, D3.table),
}


@pytest.mark.parametrize("kind", TASKS)
def test_every_kind_of_task_is_stored_whole(kind, tmp_path):
    task = TASKS[kind]
    loaded = md.load(md.save(models.build(task, Architecture(width=8)), tmp_path / "run.safetensors")).task
    assert torch.equal(loaded.labels, task.labels)
    assert loaded.is_group == (task.is_group and kind != "subclass of Task")
    assert (loaded.name, loaded.group.name, loaded.group.names) == (task.name, task.group.name, task.group.names)
    assert isinstance(loaded.group, groups.Dihedral) == isinstance(task.group, groups.Dihedral)
    assert list(loaded.group.irreps) == list(task.group.irreps)
    for name, irrep in task.group.irreps.items():
        assert np.array_equal(loaded.group.irreps[name].matrices, irrep.matrices)
        assert loaded.group.irreps[name].frequency == irrep.frequency


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    longer = models.build(Commutators("commutators", D3, D3.table, length=3), Architecture(width=8))
    pruned = models.build(tasks.dihedral(3), Architecture(width=8))
    pruned.unembed.W_U = torch.nn.Parameter(torch.zeros(7, 6))
    for model, message in ((longer, "cannot describe"), (pruned, "torch.save.*unembed.W_U is")):
        with pytest.raises(InputError, match=message):
            md.save(model, tmp_path / "run.safetensors")
    assert not list(tmp_path.iterdir())


def test_notes_keep_their_kinds_and_a_run_its_nans(mlp, tmp_path):
    model = models.build(mlp.task, mlp.architecture, models.weights_of(mlp))
    model.notes = (Note("Warning in name only", "provenance"), Note("Mind this", "caution"))
    model.run = replace(mlp.run, test_accuracy=np.nan, history=[{"step": 1, "test_loss": np.nan}], notes=model.notes)
    loaded = md.load(md.save(model, tmp_path / "run.safetensors"))
    for notes in (loaded.notes, loaded.run.notes):
        assert notes == model.notes and [note.kind for note in notes] == ["provenance", "caution"]
    assert np.isnan(loaded.run.test_accuracy) and np.isnan(loaded.run.history[0]["test_loss"])


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
@pytest.mark.bridge
def test_format_1_opens_whole(kind):
    """These files were written by the first release, under TransformerLens 3. Never regenerate them."""
    model, known = md.load(DATA / f"format1-{kind}.safetensors"), json.loads((DATA / "format1.json").read_text())[kind]
    assert np.allclose(model(model.task.encode("r", "sr^2"))[0, -1].detach(), known["logits"], atol=1e-4)
    assert model.run.to_dict()["recipe"] == known["recipe"] and len(model.run.history) == known["history"]
    assert np.flatnonzero(~model.run.train_mask).tolist() == known["test_rows"]
    assert list(model.run.snapshots) == known["snapshots"]


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
@pytest.mark.bridge
def test_format_2_opens_whole(kind):
    """These files were written by release 0.2.0, under TransformerLens 3. Never regenerate them."""
    model = md.load(DATA / f"format2-{kind}.safetensors")
    known = json.loads((DATA / "format2.json").read_text())[kind]
    assert np.allclose(model(model.task.encode(1, 4))[0, -1].detach(), known["logits"], atol=1e-4)
    assert (model.task.name, list(model.task.group.irreps)) == (known["task"], known["irreps"])
    assert [[note, note.kind] for note in model.notes] == known["notes"]
    assert (model.run.recipe, model.run.backend) == (known["recipe"], known["backend"])
    assert np.flatnonzero(~model.run.train_mask).tolist() == known["test_rows"]
    assert list(model.run.snapshots) == known["snapshots"]


def rewrite(path, change_header=lambda header: None, change_tensors=lambda tensors: None):
    with safe_open(path, "pt") as opened:
        header = json.loads(opened.metadata()["mechdihedral"])
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change_header(header)
    change_tensors(tensors)
    save_file(tensors, path, {"mechdihedral": json.dumps(header)})


def test_format_1_notes_get_their_kinds(tmp_path):
    path = tmp_path / "run.safetensors"
    path.write_bytes((DATA / "format1-mlp.safetensors").read_bytes())
    notes = ["Read as the paper's MLP with relu.", "Warning: this model has not reached 100% (95.00% of the table)."]
    rewrite(path, lambda header: header.update(notes=notes))
    stored = md.checkpoints.read(path)
    assert list(stored.notes) == notes and [note.kind for note in stored.notes] == ["provenance", "unsolved"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "There is no file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:-999] + b"\x01" + path.read_bytes()[-998:]), "checksum"),
        (lambda path: rewrite(path, lambda header: header.update(format=3)), "format 3.*upgrade"),
        (lambda path: rewrite(path, lambda header: header["architecture"].update(new=1)), "setting new.*upgrade"),
        (lambda path: rewrite(path, lambda header: header.pop("task")), "header"),
        (lambda path: rewrite(path, change_tensors=lambda t: t["embed.W_E"].fill_(torch.nan)), "NaN"),
        (lambda path: save_file({"weight": torch.zeros(2)}, path), "no state dict"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d\n"), "git lfs pull"),
    ],
)
def test_a_bad_file_gets_one_clear_line(checkpoint, tmp_path, damage, message):
    path = tmp_path / "run.safetensors"
    path.write_bytes(checkpoint.read_bytes())
    damage(path)
    with pytest.raises(InputError, match=message) as error:
        md.load(path)
    assert "\n" not in str(error.value)


def test_another_group_or_activation_than_the_recorded_is_refused(checkpoint):
    assert md.checkpoints.read(checkpoint, "D18", activation="relu").task.name == "D18"
    with pytest.raises(InputError, match="trained on D18"):
        md.load(checkpoint, group="D19")
    with pytest.raises(InputError, match="records its activation, relu"):
        md.load(checkpoint, activation="gelu")


def test_a_failed_save_leaves_the_old_file_whole(mlp, tmp_path, monkeypatch):
    path = tmp_path / "run.safetensors"
    path.write_bytes(b"old")
    with pytest.raises(InputError, match="exists"):
        md.save(mlp, path, overwrite=False)

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space left.*run.safetensors"):
        md.save(mlp, path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
