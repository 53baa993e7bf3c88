"""Running the code in a page of the manual."""

import io
import re
import shlex
from contextlib import redirect_stdout

from .command import run
from .places import ROOT


def run_snippets(text, page):
    """Return how many there were. A `text` block must be what the code before it printed."""
    snippets, names = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL), {"__name__": "__main__"}
    for language, code in snippets:
        if language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, page, "exec"), names)
            continue
        if language == "text":
            assert printed.getvalue() == code
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            if program == "make":
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
            else:
                assert program == "torch-iou" and run(*arguments)[0] == 0
    return len(snippets)
