"""Finite groups: tables, real irreps, cosets and the Fourier transform."""

from mechdihedral.groups import fourier
from mechdihedral.groups.families import PermutationGroup, dicyclic, direct_product, quaternion
from mechdihedral.groups.group import MAX_ORDER, Element, Group, Irrep
from mechdihedral.groups.names import by_name, parse
from mechdihedral.groups.polygon import Cyclic, Dihedral, PolygonGroup
from mechdihedral.groups.table_files import read_table
from mechdihedral.groups.tables import TableGroup, from_table

__all__ = [
    "MAX_ORDER", "Cyclic", "Dihedral", "Element", "Group", "Irrep", "PermutationGroup", "PolygonGroup", "TableGroup",
    "by_name", "dicyclic", "direct_product", "fourier", "from_table", "parse", "quaternion", "read_table",
]  # fmt: skip
