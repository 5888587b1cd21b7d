"""Self-contained HTML pages."""

import base64
import gzip
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

from mechdihedral import files
from mechdihedral.viz.canvas import suffix_of

BUNDLES = {"circuitsvis": "dist/cdn/iife.js", "plotly": "package_data/plotly.min.js"}


@cache
def _bundle(package: str) -> str:
    """A library's script. circuitsvis's own ways to show itself contact the network or repeat the script."""
    spec: Any = find_spec(package)
    script = (Path(spec.origin).parent / BUNDLES[package]).read_text(encoding="utf-8")
    return script.split("\n//# sourceMappingURL")[0].replace("</script", r"<\/script").replace("<!--", r"\x3C!--")


def _packed(text: str) -> str:
    """For `unpack` in dom.js: a third of the size."""
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mechdihedral.viz"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_TEMPLATES.globals["bundle"] = _bundle
_TEMPLATES.filters["packed"] = _packed
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """Shows itself in a notebook, and makes no network request."""

    html: str
    height: int = 600  # of its frame in a notebook, in pixels, until the page has measured itself

    def save(self, path: files.PathLike) -> Path:
        suffix_of(path, ("html", "htm"))
        return files.write(path, self.html)

    def _repr_html_(self) -> str:
        style = f"width:100%;height:{self.height}px;border:0;background:white"
        return f'<iframe style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def render(template: str, height: int, **values: Any) -> Page:
    return Page(_TEMPLATES.get_template(template).render(**values), height)
