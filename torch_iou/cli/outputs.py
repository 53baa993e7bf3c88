"""A command's output files and standard output. No file is replaced unless all are written."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..core.atomic import open_descriptor, replacing_all
from ..core.reports import printable
from ..files.options import option


@dataclass
class Outputs:
    paths: Mapping[str, str]  # by kind, which is the flag's name
    prints_text: bool  # otherwise one kind takes standard output, and the notes go to standard error
    contents: dict[str, bytes] = field(default_factory=dict)
    text: str = ""
    notes: Sequence[str] = ()

    def protect(self, inputs: Iterable[str]) -> None:
        """Refuse to replace a file that was scored."""
        existing = {os.path.realpath(path): kind for kind, path in self.paths.items() if os.path.isfile(path)}
        names = {os.path.basename(path) for path in (*existing, *self.paths.values())}
        for path in inputs if existing else ():
            if os.path.basename(path) in names and (kind := existing.get(os.path.realpath(path))):
                raise ValueError(f"{option(kind, self.paths[kind])} would overwrite a file that is scored.")


@contextmanager
def opened(paths: Mapping[str, str], inputs: Iterable[tuple[str, str]]) -> Iterator[Outputs]:
    """Check the paths on entry, before the work, and write what the block has set on exit."""
    printed = [kind for kind, path in paths.items() if path == "-" or open_descriptor(path) == 1]
    files = {kind: path for kind, path in paths.items() if kind not in printed}
    if len(printed) > 1:
        raise ValueError(f"{' and '.join(map(option, printed))} cannot share standard output.")
    if sys.stdout is None and (printed or not files):
        raise ValueError("Standard output is closed, so the result has nowhere to go.")
    taken = {os.path.realpath(path): name for name, path in inputs}
    for kind, path in files.items():
        if (other := taken.setdefault(os.path.realpath(path), kind)) != kind and path != os.devnull:
            raise ValueError(f"{option(kind, path)} would overwrite {option(other)}.")
    outputs, reader_left = Outputs(paths, not printed), False
    with replacing_all(list(files.values())) as drafts:
        yield outputs
        for kind, draft in zip(files, drafts, strict=True):
            try:
                draft.write(outputs.contents[kind])
                draft.close()
            except OSError as error:
                raise type(error)(error.errno, error.strerror, files[kind]) from None
        try:
            _print(outputs, printed)
        except BrokenPipeError:  # as under `head`, which is no failure of the run
            reader_left = True
    if reader_left:
        raise BrokenPipeError


def _print(outputs: Outputs, printed: Sequence[str]) -> None:
    if printed:
        sys.stdout.buffer.write(outputs.contents[printed[0]])
        sys.stdout.flush()
        print(*map(printable, outputs.notes), sep="\n", file=sys.stderr)
    elif sys.stdout:
        print(outputs.text, flush=True)
