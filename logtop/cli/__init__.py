"""The command line. Nothing heavy is imported until a command runs, so that --help and completion are instant."""

import gc
import os
import resource
import sys

import click

from logtop.cli import output
from logtop.cli.commands import logtop
from logtop.cores import limit_library_threads
from logtop.errors import InputError, UsageError, explained

_OPEN_FILES, _FEWEST_OPEN_FILES = 1024, 20


def main() -> None:
    """Runs the process's command line, and ends the process."""
    limit_library_threads()
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    _prepare_process()
    status = run(sys.argv[1:])
    # A reader may be blocked on a pipe or a NameNode, and freeing millions of keys one by one helps nobody.
    os._exit(status)


def run(arguments: list[str]) -> int:
    """Runs one command, tells any failure on stderr, and returns the exit status."""
    output.mask = None
    try:
        if sys.stdout is None:
            raise InputError("standard output is closed, so there is nowhere to report.")
        status = logtop.main(arguments, prog_name="logtop", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _fail(_usage_message(arguments, error), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except BrokenPipeError:
        status = 0
    except (InputError, UsageError, OverflowError, OSError) as error:
        failure = explained(error)
        status = _fail(str(failure), failure.exit_status, failure.excerpt)
    except MemoryError:
        status = _fail("out of memory. Ask for fewer tables with --by, or use --engine spark.", 1)
    sys.stderr.flush()
    return status or 0


def _prepare_process() -> None:
    for descriptor in range(3):  # were one left closed, a log could be opened in its place
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDWR)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 - for the life of the process
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
    if 0 <= allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    if wanted < _FEWEST_OPEN_FILES:
        sys.exit(f"logtop: only {most} files may be open, and it needs {_FEWEST_OPEN_FILES}. Raise ulimit -n.")


def _fail(message: str, status: int, excerpt: str = "") -> int:
    output.tell(*([output.mask(message)] if output.mask else [message, excerpt]))
    return status


def _usage_message(arguments: list[str], error: click.ClickException) -> str:
    message = error.format_message()
    message += "." if not message.endswith((".", "?")) else ""
    if isinstance(error, click.BadParameter) and isinstance(error.param, click.Option) and error.param.envvar:
        flag, variable = error.param.opts[0], str(error.param.envvar)
        if not any(word.startswith(flag) for word in arguments):
            return f"{message} It comes from {variable if variable in os.environ else 'the config file'}."
    if message.startswith("No such command") and os.path.exists(arguments[0]):
        return f"{message} To read that file, put `watch` or `batch` before it."
    context = getattr(error, "ctx", None)
    return f"{message} See `{context.command_path} --help`." if context else message
