"""MkDocs hooks, which let the same Markdown read well in the repository and on the site."""

import ast
import posixpath
import re
import runpy
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent
COPIES = "repository"  # the site's folder for the files outside docs/ that a page links to
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")  # in a page at the top of docs/
PACKAGE = re.compile(r"^::: mechdihedral\.(\w+)$", flags=re.MULTILINE)
TERMS = "<!-- terms -->"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Copy into the site each example or notebook that a page links to. A missing one is left to the link check."""
    pages = [page for page in files.documentation_pages() if not posixpath.dirname(page.src_uri)]
    linked = {target for page in pages for target in OUTSIDE.findall(page.content_string)}
    for target in sorted(linked):
        if (ROOT / target).is_file():
            files.append(File.generated(config, f"{COPIES}/{target}", abs_src_path=str(ROOT / target)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point links at those copies, and fill in the API reference and the glossary."""
    if not posixpath.dirname(page.file.src_uri):
        markdown = OUTSIDE.sub(rf"]({COPIES}/\1", markdown)
    markdown = PACKAGE.sub(lambda match: _exports(match[1]), markdown)
    return markdown.replace(TERMS, _terms()) if TERMS in markdown else markdown


def _exports(package: str) -> str:
    """An entry for each function and class that a package exports, under the name by which users call it.

    mkdocstrings' own listing would take a function such as `viz.cayley` for the file of the same name.
    """
    source = (ROOT / "mechdihedral" / package / "__init__.py").read_text(encoding="utf-8")
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    functions_first = sorted(homes, key=lambda name: (not name.islower(), name))
    entries = [
        f"::: {homes[name]}.{name}\n    options:\n      heading: {package}.{name}\n      toc_label: {name}"
        for name in functions_first
        if not name.isupper()
    ]
    return "\n\n".join(entries)


def _terms() -> str:
    terms = runpy.run_path(str(ROOT / "mechdihedral" / "glossary.py"))["TERMS"]
    rows = [f"| **{term}** | {terms[term]} |" for term in sorted(terms, key=str.lower)]
    return "\n".join(["| Term | Meaning |", "|---|---|", *rows])
