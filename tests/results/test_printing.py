"""Every result leads with what was found, fits a terminal, names elements, and explains its columns."""

import copy
import io
from dataclasses import dataclass, replace

import pytest
from printed import check_printed as check

import mechdihedral as md
from mechdihedral import glossary, probes
from mechdihedral.notes import Note, counted, listed, spread
from mechdihedral.results import Table
from mechdihedral.results.printing import WIDTH

# What the probes that do not stand alone are given, after the source.
ARGUMENTS = {
    "decompose": lambda analysis: (1, 2),
    "neuron": lambda analysis: (next(iter(probes.clusters(analysis))),),
    "compare": lambda analysis: (analysis,),
}
NO_TABLE = ("neurons", "training")  # a list of `neuron`'s results, and a run's one line


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", str(WIDTH))


@pytest.fixture(scope="module")
def analyses(mlp, transformer):
    return [probes.Analysis(mlp), probes.Analysis(transformer)]


@pytest.mark.parametrize("name", [name for name in probes.registered() if name not in NO_TABLE])
def test_every_probe_explains_every_column(name, analyses):
    probe = probes.registered()[name]
    applicable = [analysis for analysis in analyses if probe.obstacle(analysis) is None]
    if not applicable:
        pytest.skip("it needs another kind of model, and its own tests call `check_printed`")
    analysis = applicable[0]
    arguments = () if probe.stands_alone else ARGUMENTS[name](analysis)
    check(probe.run(analysis, *arguments))


def test_so_do_the_results_inside_others(analyses):
    mlp, transformer = analyses
    check(probes.cayley(mlp)["2D_6"])
    check(probes.cayley(transformer))
    check(probes.spectrum(transformer, "hook_z"))
    check(probes.spectrum(mlp, "logits"))
    check(probes.ablation(mlp, remove="2D_6"))


def test_an_untrained_model_claims_nothing(untrained):
    analysis = probes.Analysis(untrained)
    for name in ("clusters", "cayley", "hinges", "sinusoids", "algorithm", "interchange", "generators", "geometry"):
        result = probes.registered()[name].run(analysis)
        assert not getattr(result.headline(), "holds", False)
        assert "No structure" in str(result) and ".key()" not in str(result)


def test_elements_are_named(analyses):
    analysis = analyses[0]
    names = analysis.group.names
    methods = {row["irrep"]: row["phases"] for row in probes.generators(analysis).shown()}
    graphs = probes.cayley(analysis)
    assert methods
    for irrep, printed in methods.items():
        graph = graphs[irrep]
        assert printed == " or ".join(names[18 + k] for k in graph.candidates)
        properties = {row["property"]: row["value"] for row in graph.shown()}
        assert (properties["candidates"], properties["step"]) == (printed, names[graph.step])
        assert graph.to_dict()["candidates"] == list(graph.candidates)  # programs still get numbers


def test_a_summary_has_one_key_and_gives_each_note_once(analyses):
    summary = probes.summary(analyses[0])
    warning = Note("Warning: mind this.", "caution")
    printed = str(replace(summary, notes=(warning,), layers=(replace(summary.layers[0], notes=(warning,)),) * 2))
    assert (printed.count(".key()"), printed.count(warning), printed.count("Cayley graphs:")) == (1, 1, 2)


@dataclass(frozen=True)
class Firing:
    irrep: str
    rate: float


def test_the_readmes_first_output_fits_a_small_terminal(mlp):
    assert len(str(probes.cayley(mlp)).splitlines()) <= 24


def test_a_command_gives_provenance_and_its_key_once(cli, mlp, tmp_path):
    model = copy.deepcopy(mlp)
    model.notes = (Note("Read from somewhere.", "provenance"),)
    first, second = (md.save(model, tmp_path / f"{name}.safetensors") for name in "ab")
    _, out, _ = cli("probe", first, "-p", "clusters", "-p", "hinges", "-p", "cayley")
    assert (out.count("Read from somewhere."), out.count("\nKey\n"), out.count("  neurons: ")) == (1, 1, 1)
    assert "  purity: " in out and "  generators: " in out and ".key()" not in out
    _, out, _ = cli("ablate", first, second)
    assert (out.count("Read from somewhere."), out.count("\nKey\n")) == (2, 1)


def test_a_plain_table_takes_a_lead_and_a_legend():
    rows = (Firing("<b>", 0.5), Firing("2D_1", 0.25))
    table = Table(title="Firing", rows=rows, lead="Half fire.", legend={"rate": "how often"}, notes=(Note("A note."),))
    assert str(table).splitlines() == [
        *["Firing", "Half fire.", ""],
        *["irrep    rate", "<b>    0.5000", "2D_1   0.2500", ""],
        *["A note.", ""],
        "Its .key() explains the headings and words.",
    ]
    assert str(table.key()).splitlines() == ["Key", f"  irrep: {glossary.TERMS['irrep']}", "  rate: how often"]
    assert table.key()["rate"] == "how often"
    assert "&lt;b&gt;" in table._repr_html_() and table.to_dict()["headline"] == "Half fire."


def test_a_wide_table_is_folded_and_loses_no_cell(monkeypatch):
    row = {"name": "first"} | {f"c{number}": 1000 + number for number in range(40)}
    table = Table(title="Wide", rows=(row,))
    lines = str(table).splitlines()
    values = [word for line in lines if line.startswith("first") for word in line.split()[1:]]
    assert max(map(len, lines)) <= WIDTH and values == [str(1000 + number) for number in range(40)]
    monkeypatch.setenv("COLUMNS", "300")
    assert str(table).count("first") == 1


def test_a_warning_stays_on_one_line_except_in_a_terminal(monkeypatch):
    text = " ".join(["long"] * 40)
    assert text in str(Table(title="Notes", rows=(), notes=(Note(text, "caution"),)))
    assert text not in str(Table(title="Notes", rows=(), notes=(Note(text),)))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert text not in str(Table(title="Notes", rows=(), notes=(Note(text, "caution"),)))


def test_a_long_cell_is_wrapped():
    words = [f"word{number}" for number in range(30)]
    printed = str(Table(title="Long", rows=({"quantity": " ".join(words), "value": 1},)))
    assert max(map(len, printed.splitlines())) <= WIDTH
    assert [word for word in printed.split() if word.startswith("word")] == words


def test_words_are_wrapped_further_where_that_saves_a_fold():
    row = {"quantity": "word " * 12} | {f"c{number}": "0.1234 to 0.5678" for number in range(6)}
    lines = str(Table(title="Wide", rows=(row,))).splitlines()
    assert max(map(len, lines)) <= WIDTH and sum(line.startswith("quantity") for line in lines) == 2


def test_the_glossary_describes_the_irreps_that_the_group_has():
    group = md.groups.Dihedral(6)
    assert list(group.irreps["rp"].character.round()) == [1, -1] * 6  # as SIGN_IRREPS says
    assert list(group.irreps["srp"].character.round()) == [1, -1] * 3 + [-1, 1] * 3
    assert "2/6" in glossary.irrep(group, "2D_2") and "reflections" in glossary.irrep(group, "sign")
    for name in ("C6", "S4", "Dic3"):
        other = md.groups.parse(name)
        assert "reflections" not in " ".join(glossary.irrep(other, irrep) for irrep in other.irreps)


def test_phrases():
    assert (spread([0.999, 1.0]), spread([0.5, 0.25], ".0%")) == ("1.00", "25% to 50%")
    assert (counted(1, "run"), counted(0, "run")) == ("1 run", "0 runs")
    assert (listed("a"), listed("abc", "or")) == ("a", "a, b or c")


def test_a_users_text_is_not_read_as_markup_and_wide_characters_line_up():
    names = ["[bold]a[/bold]", ":smile:", "[/]", "回転"]
    lines = str(Table(title="Names", rows=tuple({"name": name, "size": 1} for name in names))).splitlines()
    assert [line.removesuffix("1").rstrip() for line in lines[3:7]] == names
    assert [len(line) for line in lines[3:7]] == [20, 20, 20, 18]


@pytest.mark.parametrize(("encoding", "spelled"), [("cp1252", "a·b^-¹"), ("ascii", "a*b^-1"), ("utf-8", "a·b⁻¹")])
def test_a_result_prints_in_any_encoding(encoding, spelled, monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr("sys.stdout", output)
    text = "a·b⁻¹ − ρ 回"
    table = Table(title=text, lead=text, rows=({text: text},), legend={text: text}, notes=(Note(text, "caution"),))
    print(table, table.key())
    printed = output.buffer.getvalue().decode(encoding)
    assert printed.count(spelled if encoding == "utf-8" else rf"{spelled} - rho \u56de") == 7
