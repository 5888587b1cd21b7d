"""The command line: parse, call, print. Heavy imports wait inside the commands, so --help and errors are quick."""

import atexit
import gc
import io
import sys

import typer

from mechdihedral import __version__
from mechdihedral.cli import ablate, demo, explain, plot, probe, report, reproduce, sweep, train
from mechdihedral.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    train.train,
    probe.probe,
    ablate.ablate,
    explain.explain,
    plot.plot,
    report.report,
    sweep.sweep,
    reproduce.reproduce,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Train and reverse-engineer networks that multiply group elements. Start with `mechdihedral demo`."""
    if version:
        print(__version__)
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """A mistake gets one line on standard error, and a non-zero exit."""
    if arguments is None:  # the process is ours; sweeping the libraries' objects would take a quarter of a command
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="mechdihedral")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
