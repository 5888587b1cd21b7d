"""Files whose names the program chooses, such as runs.csv and report.html.

The user did not ask for these names, so a file that is already there may be theirs. A folder therefore keeps a
ledger of what the program wrote in it, and only those very contents are ever replaced.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Literal

from filelock import FileLock

from mechdihedral._util import files
from mechdihedral._util.progress import say
from mechdihedral.errors import InputError

# "ours": written by the program and unchanged since, so it may be replaced.
# "similar": it has the form of such a file, but may have been edited, so it is moved aside instead.
# "theirs": anything else, which is never touched.
Origin = Literal["ours", "similar", "theirs"]
Recogniser = Callable[[Path], Origin]

PRIVATE_FOLDER = ".mechdihedral"
EARLIER_FOLDER = "earlier"


class Outputs:
    """The files that the program writes in one folder, under names of its own choosing.

    Args:
        folder: Where the files are. It is made when first needed.
        recognise: Judges a file that the ledger does not list by its content, for a folder of format 1, which
            has no ledger. Without it, every such file is the user's.
    """

    def __init__(self, folder: files.PathLike, recognise: Recogniser | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self._recognise = recognise
        self._private = self.folder / PRIVATE_FOLDER
        self._ledger = self._private / "written.json"
        self._lock = FileLock(self._private / "lock")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers of this folder waiting, in any process, until the block ends. Blocks may nest."""
        self._private.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    def check(self, names: Iterable[str]) -> None:
        """Make sure, before any long work, that `write` would accept these names.

        Raises:
            InputError: One of the files is the user's, or the folder cannot be written.
        """
        chosen = list(names)
        # A folder with no ledger has no writer to wait for, and a refusal should leave nothing in it.
        with self.locked() if self._private.is_dir() else nullcontext():
            self._vet(chosen, self._read_ledger())
        for name in chosen:
            files.check_writable(self.folder / name)

    def write(self, contents: Mapping[str, str | bytes]) -> list[Path]:
        """Write files that belong together. None takes its place until all are whole on the disk.

        Args:
            contents: Each file's name, and its text or bytes.

        Returns:
            The files' paths.

        Raises:
            InputError: One of the files is the user's. Nothing has then been written.
        """
        encoded = {name: files.encode(content) for name, content in contents.items()}
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in encoded.items()}
        with self.locked():
            ledger = self._read_ledger()
            origins = self._vet(encoded, ledger)
            with ExitStack() as staged:
                for name, content in encoded.items():
                    scratch = staged.enter_context(files.replacing(self.folder / name))
                    scratch.write_bytes(content)
                # The old and the new contents are both ours while a kill could leave either in place.
                either = {name: [digest] for name, digest in digests.items()}
                for name, origin in origins.items():
                    if origin == "similar":
                        self.set_aside(self.folder / name)
                    else:
                        either[name].append(_digest(self.folder / name))
                self._write_ledger(ledger | either)
            self._write_ledger(ledger | {name: [digest] for name, digest in digests.items()})
        return [self.folder / name for name in encoded]

    def set_aside(self, path: Path) -> None:
        """Move a file into the folder `earlier`, under a name that no other contents have, and say so."""
        kept = self.folder / EARLIER_FOLDER / f"{path.stem}-{_digest(path)[:12]}{path.suffix}"
        kept.parent.mkdir(exist_ok=True)
        path.replace(kept)
        say(f"Kept the earlier {path.name} as {kept}")

    def _vet(self, names: Iterable[str], ledger: dict[str, list[str]]) -> dict[str, Origin]:
        """The origin of each of the files that exists. Refuses the first that is the user's."""
        origins: dict[str, Origin] = {}
        for name in names:
            path = self.folder / name
            if not path.exists() and not path.is_symlink():
                continue
            origins[name] = self._origin(path, ledger.get(name))
            if origins[name] == "theirs":
                raise InputError(
                    f"{path} was not written by mechdihedral, or has changed since, so it will not be replaced. "
                    "Move or delete it, or choose another output (-o)."
                )
        return origins

    def _origin(self, path: Path, written: list[str] | None) -> Origin:
        if path.is_symlink() or not path.is_file():
            return "theirs"
        if written is not None:
            return "ours" if _digest(path) in written else "theirs"
        return self._recognise(path) if self._recognise else "theirs"

    def _read_ledger(self) -> dict[str, list[str]]:
        """Each name, with the digests of the contents that the program may have left under it."""
        if not self._ledger.is_file():
            return {}
        try:
            return dict(json.loads(self._ledger.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._ledger} is damaged; delete it. It only lists the files written here.") from error

    def _write_ledger(self, ledger: dict[str, list[str]]) -> None:
        files.write(self._ledger, json.dumps(ledger, indent=1))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
