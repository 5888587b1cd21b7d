"""A sweep's long runs are saved as they go."""

import mechdihedral as md
from mechdihedral.sweeps import worker
from mechdihedral.training.cohort import Cohort


def test_a_sweep_resumes_a_run_that_was_cut_short_and_then_deletes_its_checkpoint(client, tmp_path, monkeypatch):
    options = {"recipe": "grokking", "steps": 64, "width": 16, "d_model": 8, "client": client, "progress": False}
    whole = md.sweep("C7", tmp_path / "whole", **options).runs
    learn_until = Cohort._learn_until
    reached = []

    def fail_once(self, step, advance):
        reached.append(step)
        if reached == [0, 16, 32, 48]:
            raise MemoryError
        learn_until(self, step, advance)

    monkeypatch.setattr(Cohort, "_learn_until", fail_once)
    monkeypatch.setattr(worker, "CHECKPOINT_SECONDS", 0)
    folder = tmp_path / "cut"
    md.sweep("C7", folder, **options)
    assert len(list(folder.glob("unfinished/*/*/state.safetensors"))) == 1
    resumed = md.sweep("C7", folder, **options).runs
    assert reached[4:] == [48, 64] and not (folder / "unfinished").exists()
    columns = ["train_loss", "test_loss", "steps_run", "stop"]
    assert resumed[columns].equals(whole[columns]) and list(resumed["stop"]) == ["budget"]
