"""Self-contained HTML pages."""

import base64
import gzip
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.metadata import distribution
from operator import methodcaller
from pathlib import Path

import jinja2

from mechdihedral._util import files
from mechdihedral.notes import cautions
from mechdihedral.viz.canvas import suffix_of
from mechdihedral.viz.names import raised

BUNDLES = {"circuitsvis": "circuitsvis/dist/cdn/iife.js"}
COMPRESSION = 4  # of 9: higher levels are slower, and save little


@cache
def _bundle(package: str) -> str:
    """A library's script. circuitsvis's own ways to show itself contact the network or repeat the script."""
    path = Path(str(distribution(package).locate_file(BUNDLES[package])))
    script, _, _ = path.read_text(encoding="utf-8").partition("\n//# sourceMappingURL")
    # Either of these would end the element that holds the script.
    return script.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")


def packed(content: str | bytes) -> str:
    """Compressed, for `unpack` and `unpackBytes` in dom.js."""
    compressed = gzip.compress(files.encode(content), COMPRESSION, mtime=0)
    return base64.b64encode(compressed).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mechdihedral.viz"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals["bundle"] = _bundle
_TEMPLATES.filters["cautions"] = cautions
_TEMPLATES.filters["raised"] = raised
_TEMPLATES.filters["packed"] = packed
_TEMPLATES.policies["json.dumps_kwargs"] = {
    "separators": (",", ":"),
    "allow_nan": False,
    "default": methodcaller("to_data"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """One HTML file, which shows itself in a notebook and makes no network request.

    Attributes:
        html: The whole page.
        height: That of its frame in a notebook, in pixels, until the page has measured itself.
    """

    html: str
    height: int = 600

    def save(self, path: files.PathLike) -> Path:
        """Write it to a file whose name ends in .html, and give the path."""
        suffix_of(path, ("html", "htm"))
        return files.write(path, self.html)

    def _repr_html_(self) -> str:
        style = f"width:100%;height:{self.height}px;border:0;background:white"
        return f'<iframe style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def render(template: str, height: int, **values: object) -> Page:
    """Fill one of the files in templates/ with values. Text among them is escaped, and a scene gives its data."""
    return Page(_TEMPLATES.get_template(template).render(**values), height)
