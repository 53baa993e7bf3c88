"""The entry points of pyproject.toml, for a checkout that is not installed or was installed before they changed."""

import tomllib

from .places import ROOT


def declare_entry_points(folder):
    """Returns a folder for `sys.path`, where it hides any other record of the package."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    record = folder / "site" / "torch_iou-0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: torch_iou\nVersion: 0\n")
    (record / "entry_points.txt").write_text(
        "".join(f"[{group}]\ntorch_iou = {entries['torch_iou']}\n" for group, entries in groups.items())
    )
    return record.parent
