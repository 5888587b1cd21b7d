"""Write the site's pages from docs/ and demos/, for `make docs`.

The same Markdown then reads well in the repository and on the site. This fills in the API reference and the glossary,
makes a page of each notebook, and copies the files outside docs/ that a page links to.
"""

import ast
import base64
import re
import shutil
import sys
from enum import EnumType
from html import escape
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import is_typeddict

import griffe
import nbformat
import yaml
from markdown.extensions.toc import slugify_unicode, unique

from mechdihedral.glossary import TERMS

ROOT = Path(__file__).parent.parent
COPIES = "repository"  # the site's folder for the files outside docs/ that a page links to
NOTEBOOK = re.compile(r"\]\(\.\./(demos/\w+)\.ipynb")  # this and the next are links in a page at the top of docs/
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")
PICTURE = re.compile(r"^!\[.*\]\((.+)\)$", flags=re.MULTILINE)
PACKAGE = re.compile(r"^::: mechdihedral\.(\w+)$", flags=re.MULTILINE)
RESULTS = ("mechdihedral.probes.", "mechdihedral.core.runs.", "mechdihedral.analysis.")  # where their classes are


def main() -> None:
    """Write the pages to the `docs_dir` of mkdocs.yml, and fail if its navigation lacks one."""
    config = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    pages = ROOT / config["docs_dir"]
    shutil.rmtree(pages, ignore_errors=True)
    shutil.copytree(ROOT / "docs", pages)
    for page in pages.glob("*.md"):
        page.write_text(_with_copies(page.read_text(encoding="utf-8"), pages), encoding="utf-8")
    for notebook in ROOT.glob("demos/*.ipynb"):
        write_notebook(notebook, pages / "demos")
    for page in pages.rglob("*.md"):
        page.write_text(filled_in(page.read_text(encoding="utf-8")), encoding="utf-8")

    # Zensical checks the links in pages, but not the navigation.
    written = {page.relative_to(pages).as_posix() for page in pages.rglob("*.md")}
    if unmatched := written ^ _listed(config["nav"]):
        sys.exit(f"The pages and the nav of mkdocs.yml differ in: {', '.join(sorted(unmatched))}")


def filled_in(markdown: str) -> str:
    """A page with its entries of the API reference or the glossary, and with each picture linked to its full size."""
    markdown = PACKAGE.sub(lambda match: _exports(match[1]), markdown)
    markdown = re.sub("<!-- parts -->", lambda _: _parts(), markdown)
    markdown = re.sub("<!-- terms -->", lambda _: _terms(), markdown)
    return PICTURE.sub(r"[\g<0>](\1)", markdown)  # the theme's own viewer would be fetched from another host


def write_notebook(notebook: Path, folder: Path) -> None:
    """Write a notebook's cells and stored outputs as a page, with its pictures beside it."""
    folder.mkdir(exist_ok=True)
    shutil.copy(notebook, folder)
    blocks = []
    for cell in nbformat.read(notebook, 4).cells:
        if cell.cell_type == "markdown":
            blocks.append(cell.source.replace("](../docs/", "](../"))
            continue
        blocks.append(f"```python\n{cell.source}\n```")
        for output in cell.outputs:
            blocks.append(_output(output, picture=folder / f"{notebook.stem}-{len(blocks)}.png"))
    blocks.append(f"[Download this notebook]({notebook.name}){{ download }} to run it.")
    (folder / f"{notebook.stem}.md").write_text("\n\n".join(blocks), encoding="utf-8")


def _output(output: nbformat.NotebookNode, picture: Path) -> str:
    """The Markdown for a cell's output. If that is an image, it is written to `picture`."""
    data = output.get("data", {"text/plain": output.get("text")})
    if "image/png" in data:
        picture.write_bytes(base64.b64decode(data["image/png"]))
        return f"![The figure that the code above draws]({picture.name})"
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    return f'<pre class="output">{escape(data["text/plain"].rstrip())}</pre>'


def _with_copies(markdown: str, pages: Path) -> str:
    """Point links out of docs/ at a notebook's page, or at a copy. A missing file stops the build."""
    markdown = NOTEBOOK.sub(r"](\1.md", markdown)
    for target in OUTSIDE.findall(markdown):
        copy = pages / COPIES / f"{target}.txt"  # so that a browser shows it
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / target, copy)
    return OUTSIDE.sub(rf"]({COPIES}/\1.txt", markdown)


def _listed(nav: str | list | dict) -> set[str]:
    """The pages in the navigation, or in a part of it."""
    if isinstance(nav, str):
        return {nav}
    parts = nav.values() if isinstance(nav, dict) else nav
    return {page for part in parts for page in _listed(part)}


def _exports(package: str) -> str:
    """An entry for each name that a package exports, under the name by which users call it.

    mkdocstrings' own listing would take a function such as `viz.cayley` for the file of the same name.
    """
    homes = _homes(package)
    functions_first = sorted(homes, key=lambda name: (not name.islower(), name.isupper(), name))
    blocks = []
    for name in functions_first:
        if not name.islower():  # a class, which annotations may know by this name, and not by its file's
            blocks.append(f"[](){{ #mechdihedral.{package}.{name} }}")
        blocks.append(_entry(homes[name], f"{package}.{name}"))
    return "\n\n".join(blocks)


def _homes(package: str) -> dict[str, str]:
    """The path from which a package imports each of its exports, in its stub if it has one."""
    folder = ROOT / "mechdihedral" / package
    listing = next(file for file in (folder / "__init__.pyi", folder / "__init__.py") if file.exists())
    homes = {}
    for node in ast.parse(listing.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), f"mechdihedral.{package}")
            homes |= {alias.name: f"{module}.{alias.name}" for alias in node.names}
    return {name: homes[name] for name in import_module(f"mechdihedral.{package}").__all__}


def _entry(path: str, heading: str) -> str:
    options = {"heading": heading, "toc_label": heading.rpartition(".")[2]}
    value = griffe.dynamic_import(path)
    inherits_options = any(base.__module__.startswith("mechdihedral.options") for base in getattr(value, "__mro__", ()))
    if is_typeddict(value) or isinstance(value, EnumType) or inherits_options:  # its fields are what a reader looks for
        options |= {"inherited_members": "true", "show_if_no_docstring": "true"}
    return "\n".join([f"::: {path}", "    options:", *(f"      {name}: {value}" for name, value in options.items())])


def _parts() -> str:
    """An entry for each class that is not exported, but that a probe returns, or that a result or a model holds."""
    source = griffe.load("mechdihedral", search_paths=[ROOT])
    exported = [source[path.removeprefix("mechdihedral.")] for path in _homes("probes").values()]
    waiting = [source["core.runs.Run"], *exported]
    found = {}
    while waiting:
        holder = waiting.pop()
        found[holder.canonical_path] = holder
        paths = {path for path in _held(holder) if path.startswith(RESULTS) and path not in found}
        named = [source[path.removeprefix("mechdihedral.")] for path in paths]
        waiting += [each for each in named if each.is_class]
    parts = found.keys() - {each.canonical_path for each in exported}
    return "\n\n".join(_entry(path, found[path].name) for path in sorted(parts, key=lambda path: found[path].name))


def _held(holder: griffe.Object) -> set[str]:
    """The paths in a function's return type, or in a class's bases and in the types of its public attributes."""
    types = [holder.returns] if holder.is_function else []
    if holder.is_class:
        attributes = [each for each in holder.members.values() if not each.is_alias and each.is_attribute]
        types = [*holder.bases, *(each.annotation for each in attributes if each.is_public)]
    pieces = [piece for each in types if isinstance(each, griffe.Expr) for piece in each.iterate(flat=True)]
    return {piece.canonical_path for piece in pieces if isinstance(piece, griffe.ExprName) and piece.name[0] != "_"}


def _terms() -> str:
    """The glossary, in which each term is a link to itself."""
    anchors = {"glossary"}
    rows = ["| Term | Meaning |", "|---|---|"]
    for term in sorted(TERMS, key=str.lower):
        anchor = unique(slugify_unicode(term, "-"), anchors)
        rows.append(f"| [**{term}**](#{anchor}){{ #{anchor} }} | {TERMS[term]} |")
    return "\n".join(rows)


if __name__ == "__main__":
    main()
