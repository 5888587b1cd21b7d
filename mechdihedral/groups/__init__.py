"""Finite groups: tables, real irreps, cosets and the Fourier transform."""

from mechdihedral.groups.axioms import MAX_ORDER as MAX_ORDER
from mechdihedral.groups.families.cyclic import Cyclic
from mechdihedral.groups.families.dicyclic import dicyclic
from mechdihedral.groups.families.dihedral import Dihedral
from mechdihedral.groups.families.permutations import PermutationGroup
from mechdihedral.groups.families.projective import projective
from mechdihedral.groups.group import Element, Group
from mechdihedral.groups.identification import identify
from mechdihedral.groups.irrep import Irrep
from mechdihedral.groups.isomorphisms import isomorphism
from mechdihedral.groups.parsing import parse, read_table
from mechdihedral.groups.products import direct_product
from mechdihedral.groups.registry import by_name, register_family
from mechdihedral.groups.tables import TableGroup as TableGroup
from mechdihedral.groups.tables import from_table

__all__ = [
    "Cyclic",
    "Dihedral",
    "Element",
    "Group",
    "Irrep",
    "PermutationGroup",
    "by_name",
    "dicyclic",
    "direct_product",
    "from_table",
    "identify",
    "isomorphism",
    "parse",
    "projective",
    "read_table",
    "register_family",
]
