"""Finite groups: tables, real irreps, cosets and the Fourier transform."""

from mechdihedral.groups import fourier
from mechdihedral.groups.group import MAX_ORDER, Element, Group, Irrep
from mechdihedral.groups.names import parse
from mechdihedral.groups.polygon import Cyclic, Dihedral, PolygonGroup

__all__ = ["MAX_ORDER", "Cyclic", "Dihedral", "Element", "Group", "Irrep", "PolygonGroup", "fourier", "parse"]
