"""NIfTI volumes, and laying two on one grid."""

from __future__ import annotations

import math
import os
from itertools import product

import numpy as np

from .mask import BEST_DEFLATE_RATIO, Mask, check_pixels, real_numbers


def read_nifti(path: str) -> Mask:
    """The axes are nibabel's, with any channels first."""
    try:
        import nibabel
    except ImportError:
        raise ImportError("NIfTI needs nibabel. Run: pip install nibabel") from None
    with nibabel.imageglobals.LoggingOutputSuppressor():
        image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise ValueError("it is not a NIfTI volume")
    check_pixels(image.shape)
    if math.prod(image.shape) > BEST_DEFLATE_RATIO * os.path.getsize(path):
        raise ValueError(f"it declares {math.prod(image.shape):,} voxels, which its bytes cannot hold")
    space = (*image.shape, 1, 1)[:3]
    values = np.asarray(image.dataobj).reshape((*space, -1), order="F")
    values = real_numbers(values[..., 0] if values.shape[3] == 1 else np.moveaxis(values, 3, 0))
    # nibabel fits float labels to an integer header by scaling them, so they come back within one step of whole.
    step = abs(getattr(image.dataobj, "slope", 1))
    if step < 0.1 and values.ndim == 3 and np.abs(values - (whole := np.rint(values))).max() <= step:
        values = whole
    is_placed = (image.header["sform_code"] or image.header["qform_code"]) and not np.allclose(image.affine, np.eye(4))
    return Mask(values, is_volume=values.ndim == 3, affine=image.affine if is_placed else None)


def on_grid_of(target: Mask, preds: Mask) -> Mask:
    """`preds` with its axes in the target's order and directions, where both files say how they lie in space."""
    if target.affine is None or preds.affine is None or np.allclose(target.affine, preds.affine):
        return preds
    from nibabel import orientations

    turn = orientations.ornt_transform(*map(orientations.io_orientation, (preds.affine, target.affine)))  # type: ignore[no-untyped-call]
    affine = preds.affine @ orientations.inv_ornt_aff(turn, preds.shape[-3:])  # type: ignore[no-untyped-call]
    has_channels = preds.values.ndim == 4
    values = np.moveaxis(preds.values, 0, 3) if has_channels else preds.values
    values = orientations.apply_orientation(values, turn)  # type: ignore[no-untyped-call]
    if values.shape[:3] == target.shape:
        corners = np.array([(*corner, 1) for corner in product(*((0, size - 1) for size in target.shape))]).T
        if not np.abs(np.linalg.solve(target.affine, affine @ corners) - corners).max() < 0.5:
            raise ValueError(
                "their affines put the voxels in different places. Save the prediction with the target's affine, or "
                "resample it to that grid"
            )
    return preds._replace(values=np.moveaxis(values, 3, 0) if has_channels else values, affine=affine)
