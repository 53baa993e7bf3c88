"""Masks as their real writers store them: palettes, TIFF, NIfTI, and scores of any range."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from torch_iou import score_masks

from .support.command import followed, notes, refusal, run, scored
from .support.references import confusion
from .test_mask_files import FOLDERS, paletted

RNG = np.random.default_rng(0)
TARGET, PREDS = RNG.integers(4, size=(2, 6, 8), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
CONFUSION = confusion(PREDS, TARGET, 4)[:, :4].tolist()
COLOURS = np.array([[200, 40, 40], [30, 160, 60], [40, 60, 220], [250, 250, 0]], np.uint8)
COLOUR_FILE = "".join(f"c{n} {r} {g} {b}\n" for n, (r, g, b) in enumerate(COLOURS))
MAGICK = shutil.which("magick") or shutil.which("convert")

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


def counts(preds, target, classes=4):
    return confusion(np.asarray(preds), np.asarray(target), classes)[:, :classes].tolist()


@pytest.mark.skipif(not MAGICK, reason="needs ImageMagick")
@pytest.mark.parametrize("kind", ["png", "png8", "gif", "bmp", "tif"])
@pytest.mark.parametrize("look", ["colours", "greys", "stretched"])
def test_masks_that_imagemagick_rewrote(look, kind, files):
    if (look, kind) == ("greys", "gif"):
        pytest.skip("ImageMagick merges neighbouring greys in a GIF")
    true = [TARGET, TARGET % 2 * 3, TARGET // 2 + 1, TARGET * 0 + 2, TARGET * 0]
    shown = {"colours": lambda v: paletted(v, COLOURS), "greys": lambda v: v, "stretched": lambda v: v * 85}[look]
    files({f"t/{n}.png": shown(mask) for n, mask in enumerate(true)} | {f"p/{n}.png": PREDS for n in range(5)})
    for path in list(Path("t").iterdir()):
        subprocess.run([MAGICK, path, f"{kind}:{path.with_suffix('.new')}"], check=True)
        path.unlink()
        path.with_suffix(".new").rename(path.with_suffix(f".{kind[:3]}"))
    files({"c.txt": COLOUR_FILE})
    options = {"target_map": "0:0,85:1,170:2,255:3"} if look == "stretched" else {}
    assert scored("seg", **FOLDERS, classes="c.txt", **options)["confusion"] == counts([PREDS] * 5, true)


def test_palettes_in_their_own_order(files):
    orders = [np.array([2, 0, 1, 3]), np.array([3, 2, 1, 0])]
    files(
        {
            f"t/{n}.png": paletted(np.argsort(order)[TARGET].astype(np.uint8), COLOURS[order])
            for n, order in enumerate(orders)
        }
    )
    files({"p/0.png": PREDS, "p/1.png": PREDS, "c.txt": COLOUR_FILE, "plain.png": paletted(PREDS, COLOURS)})
    assert scored("seg", **FOLDERS, classes="c.txt")["confusion"] == counts([PREDS] * 2, [TARGET] * 2)
    stored = [np.argsort(order)[TARGET] for order in orders]
    assert followed("--target-encoding index", "seg", **FOLDERS, num_classes=4)["confusion"] == counts(
        [PREDS] * 2, stored
    )
    one = {"target": "t/0.png", "pred": "p/0.png", "classes": "c.txt"}
    assert "--target-encoding index or colour" in refusal("seg", **one)
    assert scored("seg", **one, target_encoding="colour")["confusion"] == CONFUSION
    assert "on the other side" in refusal("seg", target="t/0.png", pred="plain.png", num_classes=4)


def test_grey_levels_that_a_gif_renumbered(files):
    levels = np.array([0, 2, 3, 255], np.uint8)[TARGET]
    files({"t.gif": levels, "p.png": PREDS})
    options = {"target": "t.gif", "pred": "p.png", "num_classes": 4}
    assert "unknown value 255" in refusal("seg", **options, target_encoding="grey")
    assert "--target-encoding grey" in refusal("seg", **options)
    result = scored("seg", **options, target_encoding="grey", ignore_index=255)
    assert result["confusion"] == counts(PREDS[levels < 4], levels[levels < 4])


def test_raw_ids_as_grey_levels_and_an_inverted_binary_palette(files):
    files({"t.gif": np.array([8, 7, 11, 13], np.uint8)[TARGET], "p.png": PREDS})
    options = {"target": "t.gif", "pred": "p.png", "preset": "cityscapes", "pred_encoding": "train"}
    assert "raw,grey" in refusal("seg", **options)
    assert (
        np.array(scored("seg", **options, target_encoding="raw,grey")["confusion"])[[1, 0, 2, 4], :4].tolist()
        == CONFUSION
    )
    files({"t.png": paletted(1 - TARGET % 2, [[255] * 3, [0] * 3]), "p.png": TARGET % 2})
    assert "index or binary" in refusal("seg", target="t.png", pred="p.png", num_classes=2)
    assert scored("seg", target="t.png", pred="p.png", num_classes=2, target_encoding="binary")["mean_iou"] == 1


@pytest.mark.parametrize("image", [paletted(TARGET % 2, [[0] * 3, [255] * 3]), TARGET % 2 > 0, TARGET % 2 * 255])
def test_black_and_white_bmp(image, files):
    files({"t.bmp": image, "p.png": PREDS % 2})
    assert scored("seg", target="t.bmp", pred="p.png", num_classes=2)["confusion"] == counts(PREDS % 2, TARGET % 2, 2)


def test_webp_counts_if_it_is_lossless(files):
    files({"t/a.png": TARGET, "p/a.png": PREDS, "p/b.png": PREDS})
    Image.fromarray(TARGET).save("t/b.webp", lossless=True, exif=b"Exif\0\0II*\0")
    assert scored("seg", **FOLDERS, num_classes=4)["confusion"] == counts([PREDS] * 2, [TARGET] * 2)
    Image.fromarray(TARGET).save("t/b.webp")
    assert "b.webp cannot be scored: it is a JPEG or a lossy WebP" in refusal("seg", **FOLDERS, num_classes=4)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "<i2", ">i4", "<u4", "<u8", ">i8", "<f2", ">f4", "<f8"])
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
def test_tiff_sample_types(dtype, compression, files):
    files({"p.png": PREDS})
    tifffile.imwrite("t.tif", TARGET.astype(dtype), compression=compression, tile=compression and (32, 32))
    assert score_masks("p.png", "t.tif", num_classes=4).confusion.tolist() == CONFUSION


@pytest.mark.parametrize("extension", ["png", "tif", "bmp"])
def test_opencv_s_files(extension, files):
    cv2 = pytest.importorskip("cv2")
    files({"c.txt": COLOUR_FILE})
    cv2.imwrite(f"t.{extension}", COLOURS[TARGET][..., ::-1])
    cv2.imwrite(f"p.{extension}", PREDS.astype(np.uint8 if extension == "bmp" else np.uint16))
    assert score_masks(f"p.{extension}", f"t.{extension}", classes="c.txt").confusion.tolist() == CONFUSION


def geotiff(path, bands, then=lambda file: None, **profile):
    rasterio = pytest.importorskip("rasterio")
    bands = bands.reshape(-1, *bands.shape[-2:])
    with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **profile) as file:
        file.write(bands)
        then(file)


@pytest.mark.parametrize(
    "profile",
    [
        {"nbits": 4},
        {"nbits": 2, "compress": "lzw"},
        {"endianness": "big", "compress": "deflate", "predictor": 2, "bigtiff": "yes"},
        {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True},
        {"then": lambda file: file.build_overviews([2, 4])},
        {"then": lambda file: (file.write_mask(TARGET >= 0), file.build_overviews([2]))},
        {"then": lambda file: file.write_colormap(1, dict(enumerate(map(tuple, COLOURS.tolist()))))},
        {"nodata": 0},
    ],
)
def test_geotiff(profile, files):
    true = TARGET * (np.arange(64) >= 16).astype(np.uint8)
    files({"p.png": PREDS})
    geotiff("t.tif", true, **profile)
    assert scored("seg", target="t.tif", pred="p.png", num_classes=60)["confusion"] == counts(PREDS, true, 60)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u1", 255), ("i2", -9999), ("u4", 2**32 - 1), ("i4", -(2**31)), ("f4", np.nan), ("f4", np.finfo("f4").min)],
)
def test_nodata_that_is_no_class_is_ignored(dtype, nodata, files):
    values = TARGET.astype(dtype)
    values[:8] = nodata
    files({"p.png": PREDS})
    geotiff("t.tif", values, nodata=float(nodata))
    result = scored("seg", target="t.tif", pred="p.png", num_classes=4)
    assert (result["confusion"], result["ignored_pixels"]) == (counts(PREDS[8:], TARGET[8:]), 512)
    assert "which is ignored: 1" in notes(result)
    assert sum(scored("seg", target="p.png", pred="t.tif", num_classes=4)["unassigned"]) == 512
    soft = scored("seg", target="t.tif", pred="p.png", num_classes=2, threshold=1.5)
    assert soft["confusion"] == counts(PREDS[8:] // 2, TARGET[8:] // 2, 2)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_bands_are_scores_or_colours(interleave, files):
    files({"c.txt": COLOUR_FILE})
    geotiff("p.tif", np.eye(4, dtype="f4")[:, PREDS] * 0.7, interleave=interleave)
    geotiff("t.tif", np.moveaxis(COLOURS[TARGET], 2, 0), interleave=interleave)
    assert scored("seg", target="t.tif", pred="p.tif", classes="c.txt")["confusion"] == CONFUSION


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True}, {"ome": True}, "slice by slice"])
def test_tiff_stacks_as_deep_as_the_classes(options, files):
    true, guessed = (np.stack([np.roll(mask, 8 * step) for step in range(4)]) for mask in (TARGET, PREDS))
    files({"p.npy": guessed, "t.npy": true})
    if isinstance(options, str):
        for plane in true:
            tifffile.imwrite("t.tif", plane, append=True)
    else:
        tifffile.imwrite("t.tif", true, photometric="minisblack", **options)
    for target in ("t.tif", "t.npy"):
        assert score_masks("p.npy", target, num_classes=4).confusion.tolist() == counts(guessed, true)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_three_slices_are_no_colours(files):
    true, guessed = RNG.integers(3, size=(2, 3, 5, 6), dtype=np.uint8)
    files({"p.npy": guessed, "last_t.npy": true.T, "last_p.npy": guessed.T})
    tifffile.imwrite("t.tif", true)
    for sides in (("p.npy", "t.tif"), ("last_p.npy", "last_t.npy")):
        assert score_masks(*sides, num_classes=3).confusion.tolist() == counts(guessed, true, 3)


def test_a_cut_stack_is_refused(files):
    Image.fromarray(TARGET).save("t.tif", save_all=True, append_images=[Image.fromarray(PREDS)] * 3)
    files({"cut.tif": (data := Path("t.tif").read_bytes())[: len(data) // 2]})
    assert "cut.tif cannot be read" in refusal("seg", target="cut.tif", pred="cut.tif", num_classes=4)


def test_one_hot_targets_and_wrong_channels_are_refused(files):
    files({"hot.npy": np.eye(4, dtype="f4")[:, TARGET], "five.npy": RNG.random((5, 48, 64)), "t.png": TARGET})
    assert followed("--target-encoding index", "seg", target="hot.npy", pred="hot.npy", num_classes=4)["mean_iou"] == 1
    for unknown in ("error", "ignore"):
        with pytest.raises(ValueError, match=r"5 channels.*pred_map="):
            score_masks("five.npy", "t.png", num_classes=4, unknown=unknown)


def test_16_bit_scores_beside_8_bit_targets(files):
    scores, wanted = PREDS.astype(np.uint16) * 20_000 + 300, counts(PREDS // 2, TARGET // 2, 2)
    files({"p.png": scores, "hard.png": TARGET // 2 * 255, "soft.png": TARGET * 80, "p.npy": scores / 65535})
    options = {"pred": "p.png", "num_classes": 2}
    for threshold in (0.5, 127.5):
        assert "--threshold 32767.5" in refusal("seg", target="hard.png", **options, threshold=threshold)
    assert followed("--threshold 32767.5", "seg", target="hard.png", **options)["confusion"] == wanted
    for pred, threshold in (("p.png", 32767.5), ("p.npy", 0.5)):
        options = {"target": "soft.png", "pred": pred, "num_classes": 2, "threshold": threshold}
        assert followed("--target-threshold 127.5", "seg", **options)["confusion"] == wanted


def test_a_threshold_never_empties_the_targets(files):
    files({"t.png": TARGET // 2 * 100, "p.png": PREDS * 80})
    result = followed("--target-threshold 50.0", "seg", target="t.png", pred="p.png", num_classes=2, threshold=127.5)
    assert result["confusion"] == counts(PREDS // 2, TARGET // 2, 2)


def test_soft_masks_in_a_palette_are_read_by_their_level(files):
    files({"p.gif": np.array([200, 10, 250, 90], np.uint8)[PREDS], "t.png": paletted(1 - PREDS % 2, COLOURS)})
    assert scored("seg", target="t.png", pred="p.gif", num_classes=2, threshold=127.5)["mean_iou"] == 1


VOLUMES = RNG.integers(4, size=(2, 5, 6, 4), dtype=np.uint8)
AFFINE = np.array([[-2, 0, 0, 9], [0, -2, 0, 7], [0, 0, 3, 1], [0, 0, 0, 1.0]])


@pytest.fixture
def nibabel(files):
    nibabel = pytest.importorskip("nibabel")
    labels = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": 3}
    files({"dataset.json": json.dumps({"labels": labels}), "t/.keep": "", "p/plans.json": "{}"})
    nibabel.Nifti1Image(VOLUMES[1], AFFINE).to_filename("t/case.1.nii.gz")
    return nibabel


@pytest.mark.parametrize("saved", ["plainly", "turned", "with no affine", "scaled", "as scores"])
def test_nifti(saved, nibabel):
    image = nibabel.Nifti1Image(VOLUMES[0], np.eye(4) if saved == "with no affine" else AFFINE)
    if saved == "scaled":
        image = nibabel.Nifti1Image(VOLUMES[0].astype(float), AFFINE, dtype=np.int16)
    elif saved == "as scores":
        image = nibabel.Nifti1Image(np.eye(4)[VOLUMES[0]] * 0.8, AFFINE)
    if saved in ("turned", "as scores"):
        image = image.as_reoriented([[2, -1], [0, 1], [1, -1]])
    image.to_filename("p/case.1.nii")
    result = scored("seg", **FOLDERS, classes="dataset.json")
    assert (result["confusion"], result["class_names"]) == (counts(*VOLUMES), ["background", "1", "2", "enhancing"])


def test_nifti_on_another_grid_or_without_nibabel(nibabel, monkeypatch):
    nibabel.Nifti1Image(VOLUMES[0], np.diag([1, 1, 2, 1])).to_filename("p/case.1.nii.gz")
    assert "affines put the voxels in different places" in refusal("seg", **FOLDERS, num_classes=4)
    assert run("seg", target="t", pred="t", num_classes=4, html="page.html")[0] == 0
    monkeypatch.setitem(sys.modules, "nibabel", None)
    assert "pip install nibabel" in refusal("seg", **FOLDERS, num_classes=4)


def placed(*transform):
    return {"crs": "EPSG:4326", "transform": pytest.importorskip("rasterio").Affine(*transform)}


@pytest.mark.parametrize("kind", ["internal", "beside", "overviews", "colours", "alpha", "lerc"])
@pytest.mark.parametrize("under", [0, 200])
def test_the_pixels_that_a_geotiff_masks_are_no_class(kind, under, files):
    shown = np.ones(TARGET.shape, bool)
    shown[:20, 30:] = False
    values = np.where(shown, TARGET, under).astype(np.uint8)
    files({"p/a.png": PREDS, "t/.keep": "", "c.txt": COLOUR_FILE})
    with pytest.importorskip("rasterio").Env(GDAL_TIFF_INTERNAL_MASK=kind != "beside"):
        if kind == "alpha":
            geotiff("t/a.tif", np.stack([values, shown * np.uint8(255)]), alpha="yes", **placed(1, 0, 5, 0, -1, 50))
        elif kind == "lerc":
            tiles = {"tiled": True, "blockxsize": 32, "blockysize": 32}
            geotiff("t/a.tif", np.where(shown, values, np.float32("nan")), compress="lerc_deflate", **tiles)
        else:
            bands = np.where(shown, COLOURS.T[:, TARGET], values) if kind == "colours" else values
            levels = [2] if kind == "overviews" else []
            geotiff("t/a.tif", bands, lambda file: (file.write_mask(shown), file.build_overviews(levels)))
    result = scored("seg", **FOLDERS, classes="c.txt")
    assert (result["confusion"], result["ignored_pixels"]) == (counts(PREDS[shown], TARGET[shown]), 680)
    assert "with a mask" in notes(result)
    assert "passed over" not in notes(result)
    assert sum(scored("seg", target="p", pred="t", classes="c.txt")["unassigned"]) == 680


def test_a_mask_of_a_nodata_value_that_is_a_class_hides_nothing(files):
    files({"p.png": PREDS})
    geotiff("t.tif", TARGET, lambda file: file.write_mask(TARGET > 0), nodata=0)
    assert scored("seg", target="t.tif", pred="p.png", num_classes=4)["confusion"] == CONFUSION
    files({"c.txt": COLOUR_FILE.replace("200 40 40", "0 0 0")})
    geotiff("t.tif", COLOURS.T[:, TARGET] * (TARGET > 0), lambda file: file.write_mask(TARGET > 0), nodata=0)
    assert scored("seg", target="t.tif", pred="p.png", classes="c.txt")["confusion"] == CONFUSION


@pytest.mark.parametrize("nodata", [-9999, np.nan, None])
def test_scores_with_no_data_are_misses(nodata, files):
    scores = np.eye(4, dtype="f4")[:, PREDS] * 0.7
    scores[:, :8] = nodata or 0
    files({"t.png": TARGET})
    geotiff("p.tif", scores, lambda file: nodata or file.write_mask(scores.any(0)), nodata=nodata)
    result = scored("seg", target="t.png", pred="p.tif", num_classes=4)
    assert (result["confusion"], sum(result["unassigned"])) == (counts(PREDS[8:], TARGET[8:]), 512)
    assert "4 channels" in refusal("seg", target="t.png", pred="p.tif", num_classes=5)


def test_geotiffs_whose_rows_run_opposite_ways_are_refused(files):
    geotiff("t.tif", TARGET, **placed(1, 0, 5, 0, -1, 50))
    geotiff("p.tif", PREDS, **placed(1, 0, 5, 0, -1, 50))
    geotiff("south_up.tif", PREDS[::-1], **placed(1, 0, 5, 0, 1, 2))
    assert scored("seg", target="t.tif", pred="p.tif", num_classes=4)["confusion"] == CONFUSION
    assert "opposite order" in refusal("seg", target="t.tif", pred="south_up.tif", num_classes=4)


def test_an_ignored_255_that_may_be_the_foreground(files):
    true, guessed = TARGET // 2, PREDS // 2
    files({"t.png": true * 255, "p.png": guessed})
    options = {"target": "t.png", "pred": "p.png", "num_classes": 2}
    assert "leave out --ignore-index" in refusal("seg", **options, ignore_index=255)
    assert scored("seg", **options)["confusion"] == counts(guessed, true, 2)
    assert followed("--target-encoding index", "seg", **options, ignore_index=255)["ignored_pixels"] == true.sum()
