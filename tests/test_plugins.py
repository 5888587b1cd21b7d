"""A probe that lives in one file outside the package reaches every interface."""

import json
import shutil
from pathlib import Path

import pytest

import mechdihedral as md
from mechdihedral import InputError, probes
from mechdihedral.probes import registry

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A copy of the example, and registries that forget it afterwards."""
    monkeypatch.setattr(registry, "_PROBES", dict(registry._PROBES))
    monkeypatch.setattr(md.plugins, "_LOADED", {})
    return shutil.copy(EXAMPLES / "probe.py", tmp_path / "mine.py")


def test_the_command_line_prints_lists_and_draws_it(cli, plugin, mlp, checkpoint, tmp_path, monkeypatch):
    assert "Unknown probe 'firing'" in cli("probe", checkpoint, "-p", "firing")[2]
    rows = json.loads(cli("--plugin", plugin, "probe", checkpoint, "-p", "firing", "--json")[1])["rows"]
    pre = mlp.run_with_cache(mlp.task.tokens)[1]["pre", 0]
    expected = {name: (pre[..., each.neurons] > 0).float().mean().item() for name, each in probes.clusters(mlp).items()}
    assert {row["irrep"]: row["rate"] for row in rows} == pytest.approx(expected)
    monkeypatch.setenv("MECHDIHEDRAL_PLUGINS", str(plugin))
    assert "How often each cluster's neurons fire." in cli("probe", "--list")[1]
    assert cli("plot", checkpoint, "firing", "-o", tmp_path / "firing.png")[0] == 0
    assert (tmp_path / "firing.png").read_bytes().startswith(b"\x89PNG")


def test_the_report_and_a_sweeps_rows_include_it(plugin):
    module = md.plugins.load(plugin)
    assert md.plugins.load(plugin) is module and md.plugins.loaded() == (plugin,)
    model = md.models.build(md.tasks.cyclic(3), md.models.Architecture(width=8))
    html = md.viz.report(model, force=True).html
    assert '<h2 id="firing">' in html and 'alt="Firing rates: C3, layer 0"' in html
    _, (row,) = probes.columns(model, force=True)
    assert row["firing_rate"] == module.firing(model, force=True).rows[0].rate


def test_it_is_refused_where_it_does_not_apply_and_cannot_take_a_name(plugin, mlp):
    @probes.register(needs=[probes.needs.attention])
    def lookers(source, *, layer=0):
        return probes.performance(source)

    with pytest.raises(InputError, match="lookers needs a transformer's block"):
        lookers(mlp)
    with pytest.raises(InputError, match="'cayley' already"):
        probes.register(name="cayley")(lookers)
    with pytest.raises(InputError, match="no Python file"):
        md.plugins.load(plugin.with_name("missing.py"))
