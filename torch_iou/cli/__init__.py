"""The `torch-iou` command. It never imports torch, and loads nothing heavy before its arguments are read."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Sequence

from .arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs its threads, which slow the start
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that draft files are removed
    try:
        from .commands import run

        run(options.pop("command"), options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError) as error:
        from ..core.reports import printable

        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if named else str(error) or "There is not enough memory."  # type: ignore[union-attr]
        print(f"torch-iou: error: {printable(message)}", file=sys.stderr)
        return 2
    finally:
        signal.signal(signal.SIGTERM, terminate)
    return 0
