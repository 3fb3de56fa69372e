"""Picks the subcommand, and turns interruptions and our own faults into exit statuses."""

import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

# The module of `verify.cli` for each subcommand, and its line in `--help`.
COMMANDS = {
    "fix": ("fix", "search for layouts and barriers that make the claims hold"),
    "emit": ("emit", "print the proved layouts as a C++ header or as Python"),
    "run": ("run", "confirm the proofs on a GPU"),
    "show": ("show", "draw a layout, an access or a kernel"),
    "sweep": ("sweep", "list the figures of each configuration of the parameters"),
    "compare": ("compare", "check that a change of barriers lost no order"),
    "import": ("import_", "print an MLIR kernel as a spec"),
}

INTERRUPTED, BROKEN_PIPE, INTERNAL_ERROR = 130, 141, 3
_RESEND_SECONDS = 0.05


def _resend_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that arrives in a destructor, and Z3's destructors can run for long."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(dropped)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    module = COMMANDS[arguments.pop(0)][0] if arguments and arguments[0] in COMMANDS else "check"
    outer_hook, sys.unraisablehook = sys.unraisablehook, _resend_interrupt
    try:
        status: int = importlib.import_module(f"verify.cli.{module}").main(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("verify: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return BROKEN_PIPE
    except MemoryError:
        print("verify: out of memory, so nothing is decided", file=sys.stderr)
        return INTERNAL_ERROR
    except Exception as error:
        if sys.flags.dev_mode:  # `python -X dev -m verify` shows the traceback
            raise
        print(f"verify: internal error: {error!r:.300}; this is a bug in layverify, please report it", file=sys.stderr)
        return INTERNAL_ERROR
    finally:
        sys.unraisablehook = outer_hook
