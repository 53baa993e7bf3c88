"""The `torch-iou` command. It never imports torch, and loads nothing heavy before its arguments are read."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from ..files.options import on_command_line
from .arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs its threads, which slow the start
    if arguments is None:  # the process is ours, and short
        gc.set_threshold(1_000_000)  # looking for cycles would take a tenth of its time
        sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]  # Numba would load it, for nothing used here
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stderr = sys.stderr or io.StringIO()  # if it is closed, `print` would turn to standard output
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that draft files are removed
    spelling = on_command_line.set(True)
    try:
        from .commands import run

        run(options)
    except BrokenPipeError:
        _drop_unwritten_output()
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError, ImportError) as error:
        from ..core.reports import printable

        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename or 'The output cannot be written'}: {error.strerror}."
        _drop_unwritten_output()
        with suppress(OSError):
            print(f"torch-iou: error: {printable(message)}", file=sys.stderr)
        return 2
    finally:
        on_command_line.reset(spelling)
        signal.signal(signal.SIGTERM, terminate)
        if arguments is None:
            gc.freeze()  # or Python would look for cycles as it exits
    return 0


def _drop_unwritten_output() -> None:
    """Or Python would try again as it exits, and complain."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
