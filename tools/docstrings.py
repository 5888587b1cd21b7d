"""An extension for Griffe, which reads the docstrings for the API reference."""

import re

import griffe

from mechdihedral.options import OPTIONS

RETURNED = re.compile(r"(?<=\nReturns:\n).*")  # the section's first line


class PlainProse(griffe.Extension):
    """Fits the package's docstrings to Griffe's reading of Google's style, and gives defaults their values."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Griffe shows doctests as code only under "Examples", and takes what is before a colon for a type."""
        if obj.docstring is not None:
            text = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
            obj.docstring.value = RETURNED.sub(lambda line: line[0].replace(": ", "&#58; "), text)

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """Show a default such as `MIN_SHARE` as its value, since the constant is not in the reference."""
        for parameter in func.parameters:
            is_starred = parameter.kind in (griffe.ParameterKind.var_positional, griffe.ParameterKind.var_keyword)
            parameter.default = None if is_starred else _value(parameter.default)  # Griffe gives those () and {}

    def on_attribute(self, *, attr: griffe.Attribute, **_: object) -> None:
        """The same, for a dataclass's field. An option of `train` also gets its meaning, and its plain type."""
        attr.value = _value(attr.value)
        if attr.path.startswith("mechdihedral.options.") and attr.name in OPTIONS:
            attr.docstring = griffe.Docstring(OPTIONS[attr.name].help, parent=attr)
            attr.annotation = _plain(attr.annotation)


def _plain(annotation: griffe.Expr) -> str | griffe.Expr:
    """A type without its declaration as an option, or the type variable for a sweep's several values."""
    if isinstance(annotation, griffe.ExprSubscript) and annotation.canonical_name == "Annotated":
        return annotation.slice.elements[0]
    return str(annotation).replace(" | Several", "")


def _value(default: str | griffe.Expr | None) -> str | griffe.Expr | None:
    is_name = isinstance(default, griffe.ExprName | griffe.ExprAttribute)
    if is_name and default.canonical_name.isupper() and default.canonical_path.startswith("mechdihedral."):
        return repr(griffe.dynamic_import(default.canonical_path))
    return default
