"""Running `torch-iou` in this process, and writing its inputs."""

import contextlib
import io
import json
import shlex

import numpy as np
from PIL import Image

from torch_iou.cli import main


def run(command, *flags, **options):
    """The exit status, standard output and standard error."""
    named = [part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", str(value))]
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([command, *map(str, flags), *named])
        except SystemExit as stop:
            status = stop.code
    out.flush()
    return status, out.buffer.getvalue().decode(), err.getvalue()


def scored(command, *flags, **options):
    status, out, err = run(command, *flags, json="-", **options)
    assert status == 0, err
    return json.loads(out)


def refusal(command, *flags, **options):
    status, out, err = run(command, *flags, **options)
    assert (status, out, err.count("\n")) == (2, "", 1), out + err
    return err


def followed(advice, command, *flags, **options):
    """The result of adding the flags that the command's refusal advises."""
    assert advice in (message := refusal(command, *flags, **options)), message
    return scored(command, *flags, *shlex.split(advice), **options)


def notes(result):
    return " ".join(result["notes"])


def write(root, files):
    """Name -> text, bytes, a Pillow image, or pixel values."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".npy"):
            np.save(path, content)
        elif isinstance(content, Image.Image):
            content.save(path)
        else:
            Image.fromarray(np.asarray(content, getattr(content, "dtype", np.uint8))).save(path)
