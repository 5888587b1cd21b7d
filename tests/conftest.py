import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# The suite runs one process a core.
torch.set_num_threads(1)
threadpool_limits(1)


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
