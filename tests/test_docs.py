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


@pytest.mark.parametrize("downloads", [False, True])
def test_notebooks(downloads, tmp_path, monkeypatch, request):
    """In one kernel, so that the libraries are imported once. Each notebook begins without the last one's names."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    if downloads:
        request.getfixturevalue("gpt2")
    paths = [path for path in sorted(ROOT.glob("demos/*.ipynb")) if (GPT2 in path.read_text("utf-8")) == downloads]
    notebooks = {path.stem: nbformat.read(path, 4) for path in paths}
    joined = nbformat.v4.new_notebook()
    for notebook in notebooks.values():
        joined.cells += [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]
    for cell in joined.cells:
        cell.get("outputs", []).clear()  # the saved ones
    NotebookClient(joined, resources={"metadata": {"path": tmp_path}}).execute()
    for name, notebook in notebooks.items():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == [], name
        shown = [output.get("data", {}) for output in outputs]
        assert not any("% |" in data.get("text/plain", "") for data in shown), f"{name} leaves a progress bar"
        assert any("<table" in data.get("text/html", "") for data in shown), name
        assert any("image/png" in data or "<iframe" in data.get("text/html", "") for data in shown), name


@pytest.mark.parametrize("path", sorted(ROOT.glob("demos/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_saved_with_small_static_outputs(path):
    """`make notebooks` makes them so."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell.outputs)
    words = re.sub(r'"image/png": "[^"]*"', "", path.read_text(encoding="utf-8"))
    assert re.findall(r"<script|<iframe|site-packages|/(?:home|tmp|Users|work)/", words) == []
    assert path.stat().st_size < 300_000
