"""An extension for Griffe, which reads the docstrings for the API reference."""

import griffe


class Examples(griffe.Extension):
    """Griffe shows doctests as code only under the heading "Examples", and the docstrings say "Example"."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Rename the heading in one object's docstring."""
        if obj.docstring is not None:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
