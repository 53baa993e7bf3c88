"""Drawing with no window, and saving to bytes."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..files.photos import own_pixel_limit


@contextmanager
def drawing(photo: str | None = None, advice: str = "") -> Iterator[None]:
    plt.switch_backend("agg")
    # Charts keep their text as text, so a browser finds the glyphs that matplotlib's fonts lack.
    with plt.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(), own_pixel_limit():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        try:
            yield
        except (OSError, SyntaxError) as error:  # Pillow raises both
            if not photo:
                raise
            raise ValueError(f"{photo} cannot be drawn: {error}.{advice}") from None


def rendered(ax: Axes, kind: str, dpi: int = 100, padding: float = 0.1) -> bytes:
    """Save the figure in that format, and close it."""
    figure, data = ax.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    options = {"pil_kwargs": {"quality": 88}} if kind == "jpeg" else {}
    figure.savefig(data, format=kind, dpi=dpi, bbox_inches="tight", pad_inches=padding, **options)  # type: ignore[arg-type]
    plt.close(figure)
    return data.getvalue()
