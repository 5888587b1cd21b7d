"""The manual's examples and the notebooks run."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import mechdihedral as md
from mechdihedral.cli import COMMANDS
from mechdihedral.cli.opening import Opening

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_notebook = pytest.mark.parametrize("path", sorted(ROOT.glob("demos/*.ipynb")), ids=lambda path: path.stem)
GPT2 = "openai-community/gpt2"


def blocks(page):
    """Blocks marked `python` or `sh` run. Long jobs and other people's files are marked `py` or `console`."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples(page, cli, trained_once, tmp_path, monkeypatch, request):
    if any(GPT2 in code for _, code in blocks(page)):
        request.getfixturevalue("gpt2")
    monkeypatch.setattr(md, "train", trained_once)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, errors = cli(*arguments)
            assert (program, status) == ("mechdihedral", 0), errors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_indexes_name_every_probe_and_command():
    probes_page = (ROOT / "docs" / "probes.md").read_text(encoding="utf-8")
    own = [probe for probe in md.probes.registered().values() if probe.function.__module__.startswith("mechdihedral")]
    names = {probe.name.replace("-", "_") for probe in own} - {"neurons"}  # which goes with `neuron`
    assert [name for name in names if f"`{name}`" not in probes_page] == []
    cli_page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    assert [command.__name__ for command in COMMANDS if f"| `{command.__name__}" not in cli_page] == []
    assert [each.name for each in fields(Opening) if f"`--{each.name.replace('_', '-')}" not in cli_page] == []


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all the notebooks, so that the libraries are imported once."""
    client = NotebookClient(nbformat.v4.new_notebook(), resources={"metadata": {"path": tmp_path_factory.mktemp("nb")}})
    with client.setup_kernel():
        yield client


@every_notebook
def test_notebooks(path, kernel, request):
    if GPT2 in path.read_text("utf-8"):
        request.getfixturevalue("gpt2")
    kernel.nb = nbformat.read(path, 4)
    kernel.nb.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))  # the last notebook's names
    kernel.reset_execution_trackers()
    for index, cell in enumerate(kernel.nb.cells):
        kernel.execute_cell(cell, index)  # which replaces the saved outputs
    outputs = [output for cell in kernel.nb.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    shown = [output.get("data", {}) for output in outputs]
    assert not any("% |" in data.get("text/plain", "") for data in shown), "a progress bar is left"
    assert any("<table" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data or "<iframe" in data.get("text/html", "") for data in shown)


@every_notebook
def test_notebooks_are_saved_with_small_static_outputs(path):
    """`make notebooks` makes them so."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell.outputs)
    words = re.sub(r'"image/png": "[^"]*"', "", path.read_text(encoding="utf-8"))
    assert re.findall(r"<script|<iframe|site-packages|/(?:home|tmp|Users|work)/", words) == []
    assert path.stat().st_size < 300_000


def test_a_language_models_bar_stays_off_a_notebooks_standard_error(kernel, gpt2):
    code = f"""
from mechdihedral import hooks
import transformers
transformers.logging.enable_progress_bar()
words = hooks.prompts({GPT2!r}, ["It is {{}}"], ["one", "two", "three"])
"""
    kernel.nb = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    cell = kernel.execute_cell(kernel.nb.cells[0], 0)
    assert not any(output.get("name") == "stderr" and "Loading" in output.text for output in cell.outputs)
    assert "Loading" in str(cell.outputs)
