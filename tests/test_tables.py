"""Groups beyond the dihedral ones, and groups from tables."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mechdihedral import InputError, groups, tasks

GOLDEN = (1 + 5**0.5) / 2
CHARACTERS = {
    "S5": (
        ["e", "(1 2)", "(1 2)(3 4)", "(1 2 3)", "(1 2 3)(4 5)", "(1 2 3 4)", "(1 2 3 4 5)"],
        {
            "triv": [1, 1, 1, 1, 1, 1, 1],
            "sign": [1, -1, 1, 1, -1, -1, 1],
            "standard": [4, 2, 0, 1, -1, 0, -1],
            "standard_sign": [4, -2, 0, 1, 1, 0, -1],
            "5D_a": [5, 1, 1, -1, 1, -1, 0],
            "5D_b": [5, -1, 1, -1, -1, 1, 0],
            "6D_a": [6, 0, -2, 0, 0, 0, 1],
        },
    ),
    "A5": (
        ["e", "(1,2)(3,4)", "(123)", "(1 2 3 4 5)", "(1 3 5 2 4)"],
        {
            "triv": [1, 1, 1, 1, 1],
            "3D_a": [3, -1, 0, GOLDEN, 1 - GOLDEN],
            "3D_b": [3, -1, 0, 1 - GOLDEN, GOLDEN],
            "standard": [4, 0, 1, -1, -1],
            "5D_a": [5, 1, -1, 0, 0],
        },
    ),
}


@pytest.mark.parametrize("name", CHARACTERS)
def test_character_tables(name):
    group, (classes, known) = groups.parse(name), CHARACTERS[name]
    assert list(group.irreps) == list(known)
    for irrep, values in known.items():
        assert np.allclose(group.irreps[irrep].character[[group.element(each) for each in classes]], values)


def test_complex_and_quaternionic_types_and_order_720():
    assert [irrep.commutant for irrep in groups.parse("A4").irreps.values()] == [1, 2, 1]
    assert [irrep.commutant for irrep in groups.parse("Q8").irreps.values()] == [1, 1, 1, 1, 4]
    assert [irrep.dimension for irrep in groups.parse("S6").irreps.values()] == [1, 1, 5, 5, 5, 5, 9, 9, 10, 10, 16]


def test_the_right_permutation_acts_first():
    group = groups.parse("S3")
    assert group.names[group.multiply("(1 2)", "(2 3)")] == "(1 2 3)"


@given(st.sampled_from(["C6", "D5", "D6", "A4", "S4", "A5", "S5", "Q8", "C2xD4"]), st.integers(0, 1000))
def test_a_relabelled_table_keeps_its_order_and_is_recognised(name, seed):
    known = groups.parse(name)
    order = np.random.default_rng(seed).permutation(known.order)
    table = np.argsort(order)[known.table[np.ix_(order, order)]]
    task = tasks.from_table(table + seed % 2)
    assert task.labels.tolist() == table.ravel().tolist()
    assert list(task.group.irreps) == list(known.irreps)
    assert all(np.allclose(i.matrices[:, None] @ i.matrices, i.matrices[table]) for i in task.group.irreps.values())
    if "standard" in known.irreps:
        assert np.allclose(task.group.irreps["standard"].character, known.irreps["standard"].character[order])


def test_the_papers_own_table_is_dihedral():
    assert isinstance(groups.from_table(groups.Dihedral(6).table), groups.Dihedral)


LOOP = [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0, 1], [1, 7]], "closure fails, since 1·1 = 7"),
        ([[0, 1], [1, np.nan]], "closure"),
        ([[0, 2, 1], [1, 0, 2], [2, 1, 0]], "no identity. 0 comes closest, but 0·1 = 2"),
        ([[0, 1], [1, 1]], "1 has no inverse"),
        (LOOP, r"associativity fails, since \(1·1\)·2 = 2 but 1·\(1·2\) = 4"),
        ([[0, 1, 2], [1, 2, 0]], "square"),
        ([[0, 1], [1]], "square"),
    ],
)
def test_a_broken_table_names_its_axiom_and_elements(table, message):
    with pytest.raises(InputError, match=message):
        groups.from_table(table)


@pytest.mark.parametrize(
    ("name", "message"), [("S7", "limit"), ("S999999", "limit"), ("C99xC99", "limit"), ("Q6", "multiple")]
)
def test_limits(name, message):
    with pytest.raises(InputError, match=message):
        groups.parse(name)


D3 = groups.Dihedral(3)
NAMED = pd.DataFrame(np.array(D3.names)[D3.table], D3.names, D3.names)
NUMBERED = pd.DataFrame(D3.table + 1, range(1, 7), range(1, 7))
CYCLES = NAMED.map(lambda name: f"({D3.element(name)},9)").rename(index=lambda n: f"({D3.element(n)},9)")


def saved_by_numpy():
    text = io.StringIO()
    np.savetxt(text, D3.table)
    return text.getvalue()


FILES = {
    "from 0": pd.DataFrame(D3.table).to_csv(header=False, index=False),
    "from 0, headers": pd.DataFrame(D3.table).to_csv(),
    "from 1": NUMBERED.to_csv(header=False, index=False),
    "from 1, headers": NUMBERED.to_csv(),
    "corner like an element": NUMBERED.to_csv(index_label="1"),
    "decimals": NUMBERED.astype(float).to_csv(sep=";", decimal=","),
    "numpy": saved_by_numpy(),
    "names": NAMED.to_csv(header=False, index=False),
    "names, headers": NAMED.to_csv(index_label="*"),
    "top header only": NAMED.to_csv(index=False),
    "left header only": NAMED.to_csv(header=False),
    "no corner": NAMED.to_csv(index_label=False),
    "columns in another order": NAMED.iloc[:, ::-1].to_csv(),
    "commas in names": CYCLES.set_axis(CYCLES.index, axis=1).to_csv(),
    "spreadsheet": "\ufeffMy group;;;;;;\r\n;;;;;;\r\n"
    + NAMED.to_csv(sep=";", lineterminator="\r\n")
    + ";;;;;;\r\n\r\n",
    "title and margin": "Cayley table of D3\n\n" + "".join(f",{line},\n\n" for line in NAMED.to_csv().splitlines()),
    "tabs": NAMED.to_csv(sep="\t"),
    "spaces after commas": NUMBERED.to_csv().replace(",", ", "),
    "GAP lists": "gap> MultiplicationTable(G);\n"
    + str((D3.table + 1).tolist()).replace("[", "[ ").replace("], ", " ],\n  "),
    "GAP display": " * | 1 2 3 4 5 6\n---+------------\n" + NUMBERED.to_csv(sep=" ", header=False).replace("\n", "\n "),
}


@pytest.mark.parametrize("form", FILES)
def test_files_as_people_save_them(form, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_bytes(FILES[form].encode())
    assert np.array_equal(tasks.parse(str(path)).table, D3.table)


def test_a_table_numbered_from_1_is_addressed_from_1(tmp_path):
    np.save(tmp_path / "mine.npy", D3.table + 1)
    group = tasks.from_table(tmp_path / "mine.npy").group
    assert (group.name, group.element("1"), group.element("6")) == ("mine", 0, 5)
    with pytest.raises(InputError, match="not an element"):
        group.element("0")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NAMED.to_csv().replace("r^2,e,sr^2", "r^2,x,sr^2").encode(), "line 3: 'x'"),
        (NAMED.to_csv().replace("r^2,e,sr^2", "r^2,sr^2").encode(), "Line 3 has 6 cells"),
        (NAMED.to_csv().encode("utf-16"), "CSV UTF-8"),
        (NAMED.iloc[::-1].to_csv(header=False, index=False).encode(), "needs headers"),
        (NAMED.iloc[:3].to_csv().encode(), "square"),
        (FILES["from 1"].replace("1", "#N/A", 1).encode(), "Line 1 holds '#N/A'"),
        (NAMED.rename(columns={"s": "S"}).to_csv().encode(), "differ at 'S'"),
        (b"", "no table"),
    ],
)
def test_bad_files_name_the_cause(content, message, tmp_path):
    (tmp_path / "mine.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        groups.read_table(tmp_path / "mine.csv")


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "mine.npy", D3.table.astype(object))
    with pytest.raises(InputError, match="not a table"):
        groups.read_table(tmp_path / "mine.npy")
