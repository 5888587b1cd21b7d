import copy
import functools
import gc
import os
import re
import shutil
from pathlib import Path

import pytest
import shape_checker  # noqa: F401  (before the package is imported)
import torch
from browser import visit  # noqa: F401
from distributed import Client
from hypothesis import settings
from pretend_gpu import PretendGPU, make_each_call
from threadpoolctl import threadpool_limits

import mechdihedral as md
from mechdihedral.cli import ALLOCATIONS_BETWEEN_COLLECTIONS, main
from mechdihedral.sweeps.setting import setting
from mechdihedral.training.tuned.graphs import Graph

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# The suite runs one process a core.
torch.set_num_threads(1)
threadpool_limits(1)
gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)


def pytest_collection_finish():
    gc.freeze()  # so that the garbage collector does not sweep the libraries again


@pytest.fixture(scope="session")
def reference_folder():
    folder = os.environ.get("MECHDIHEDRAL_CHECKPOINTS")
    if not folder:
        pytest.skip("set MECHDIHEDRAL_CHECKPOINTS to the folder of reference checkpoints")
    return Path(folder)


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        if os.environ.get("MECHDIHEDRAL_REQUIRE_BROWSER"):
            pytest.fail("Chromium is required here, and is not on the PATH")
        pytest.skip("Chromium is not on the PATH")
    return path


@pytest.fixture(scope="session")
def gpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        AutoTokenizer.from_pretrained("openai-community/gpt2")
        return AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    except OSError as error:
        if os.environ.get("MECHDIHEDRAL_REQUIRE_GPT2"):
            raise
        pytest.skip(f"GPT-2 cannot be downloaded from Hugging Face: {str(error).splitlines()[0]}")


@pytest.fixture(scope="session")
def reference(reference_folder):
    """A reference checkpoint by name, such as D18_mlp or chughtai_S5_MLP_seed2."""

    @functools.cache
    def load(name):
        (path,) = (p for p in reference_folder.rglob(f"{name}.*") if p.suffix in (".pt", ".safetensors"))
        return md.load(path, group=re.search(r"[DCS]\d+", name)[0])

    return load


@pytest.fixture(scope="session")
def mlp():
    return md.train("D18", seed=0, snapshots=6)


@pytest.fixture(scope="session")
def transformer():
    return md.train("D9", "transformer", seed=0)


@pytest.fixture(scope="session")
def trained_once():
    """`md.train`, which gives a copy of a model that was asked for before, in any spelling. Many examples do."""
    train = md.train
    known = {}

    def copying(task, arch=None, *, seed=0, progress=True, **options):
        is_plain = all(isinstance(value, str | int | float | None) for value in (arch, *options.values()))
        if not is_plain or {"checkpoint_dir", "device"} & options.keys():
            return train(task, arch, seed=seed, progress=progress, **options)
        key = setting(task, {"arch": arch, **options}).run_key(seed)
        if key not in known:
            known[key] = train(task, arch, seed=seed, progress=progress, **options)
        return copy.deepcopy(known[key])

    return copying


@pytest.fixture(scope="session")
def untrained():
    return md.models.build(md.tasks.dihedral(18), seed=5)


@pytest.fixture(scope="session")
def checkpoint(mlp, tmp_path_factory):
    return md.save(mlp, tmp_path_factory.mktemp("model") / "run.safetensors")


@pytest.fixture(params=["pretend", "real"])
def gpu(request, monkeypatch):
    """The device "cuda": one that only checks where tensors are, and a real one where there is one."""
    if request.param == "pretend":
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(Graph, "__call__", make_each_call)
        with PretendGPU():
            yield "cuda"
    elif torch.cuda.is_available():
        yield "cuda"
    else:
        pytest.skip("needs a GPU")


@pytest.fixture
def cli(capsys):
    """Run a command in this process; gives its exit status and what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code, out, err)

    return run


@pytest.fixture(scope="module")
def client():
    """A worker as a thread of this process, for the tests that are not about processes."""
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=1, threads_per_worker=1, set_as_default=False, **local) as client:
        yield client


@pytest.fixture
def contents():
    """Gives the bytes of every file in a folder whose path matches a pattern."""

    def read(folder, pattern="**/*"):
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}

    return read
