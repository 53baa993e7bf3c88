"""Limits and fuzzing: a clear refusal, with no traceback and no hang."""

import json
import os
import random
import re
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .support.command import refusal, run
from .support.places import run_python
from .test_box_files import voc_xml


def png(width, height, rows=b"", depth=8, kind=0):
    def chunk(tag, data):
        return struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 1)) + chunk(b"IEND", b"")


CAPPED = """
import contextlib, io, json, resource, sys
from torch_iou.cli import main
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as err, contextlib.redirect_stdout(io.StringIO()) as out:
        print(json.dumps([main(command.split()), out.getvalue() + err.getvalue()]), file=sys.__stdout__)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
@pytest.mark.slow
def test_limits_under_a_cap_on_memory_and_time(files, tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
    files(
        {
            "huge.png": png(100_000, 100_000),
            "large.png": png(30_000, 30_000),
            "a.txt": "0 .5 .5 .1 .1",
            "deep.json": "[" * 10**6,
        }
    )
    files({"laughs.xml": f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e10;</annotation>'})
    files(
        {
            "laughs.yaml": f"a0: &a0 x\n{aliases}names: *a12",
            "deep.yaml": "[" * 10**4,
            "crowded.txt": "0 .5 .5 .1 .1\n" * 100_001,
        }
    )
    files({"aerial.png": png(20_000, 20_000, (b"\0" + b"\1" * 20_000) * 20_000), "long.txt": ""})
    with open("huge.npy", "wb") as array, open("long.txt", "wb") as text:
        np.lib.format.write_array_header_1_0(array, {"descr": "<i8", "fortran_order": False, "shape": (10**5, 10**5)})
        text.truncate(1 << 33)
    commands = {
        "seg --num-classes 2 --target huge.png --pred huge.png": "limit",
        "seg --num-classes 2 --target large.png --pred large.png": "bytes cannot hold",
        "seg --num-classes 2 --target huge.npy --pred huge.npy": "huge.npy cannot be read",
        "seg --num-classes 999999999999 --target huge.png --pred huge.png": "10,000",
        "box --target laughs.xml --pred a.txt": "entities",
        "box --target deep.json --pred a.txt": "nested too deeply",
        "box --target a.txt --pred long.txt": "limit",
        "box --target a.txt --pred crowded.txt": "limit of 100,000",
        "box --target a.txt --pred a.txt --classes laughs.yaml": "must hold class names",
        "box --target a.txt --pred a.txt --classes deep.yaml": "deep.yaml is not valid",
        "seg --num-classes 2 --target aerial.png --pred aerial.png": "400,000,000",
    }
    results = map(json.loads, run_python("-c", CAPPED, json.dumps(list(commands)), cwd=tmp_path).splitlines())
    for (command, message), (status, text) in zip(commands.items(), results, strict=True):
        assert status == (0 if "aerial" in command else 2) and message in text, text


def test_pillow_s_own_limit_is_put_back_and_16_bit_colour_is_refused(files):
    before = Image.MAX_IMAGE_PIXELS
    files({"wide.png": png(1, 1, b"\0" + b"\0\1" * 3, depth=16, kind=2)})
    assert "16-bit channels" in refusal("seg", target="wide.png", pred="wide.png", num_classes=2)
    assert before == Image.MAX_IMAGE_PIXELS


RESULT = {"image_id": 1, "category_id": 0, "bbox": [1, 2, 3, 4], "score": 0.5}
RINGS, RLE = [[1, 1, 8, 1, 8, 7, 1, 7]], {"size": [9, 9], "counts": "d054000R1"}
SEEDS = {
    "rings.json": json.dumps(
        {
            "images": [{"id": 1, "width": 9, "height": 9}],
            "annotations": [RESULT | {"segmentation": RINGS}, {"image_id": 1, "category_id": 0, "segmentation": RINGS}],
        }
    ),
    "rles.json": json.dumps([{"image_id": 1, "category_id": 0, "score": 0.5, "segmentation": RLE}] * 2),
    "polys.json": json.dumps([{"image_id": 1, "category_id": 0, "score": 0.5, "poly": RINGS[0]}] * 2),
    "seg/t.txt": "0 0.1 0.1 0.3 0.1 0.3 0.4\n0 .1 .1 .9 .1 .9 .9 .5 .7 .1 .9\n",
    "dota/t.txt": "gsd:0.1\n1 1 8 1 8 7 1 7 ship 0\n2 1 8 3 7 7 1 5 ship 1\n",
    "Task1_ship.txt": "t 0.9 1 1 8 1 8 7 1 7\nt 0.5 2 1 8 3 7 7 1 5\n",
    "t.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.3 0.4\n",
    "p.txt": "0 0.5 0.5 0.2 0.2 0.9\n1 0.2 0.2 0.1 0.1 0.8\n",
    "a.xml": voc_xml([("cat", (1, 2, 3, 4))]),
    "t.json": json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}],
            "categories": [{"id": 0, "name": "cat"}],
            "annotations": [RESULT | {"iscrowd": 0, "area": 12}],
        }
    ),
    "p.json": json.dumps([RESULT]),
    "sizes.json": '{"t": [9, 9]}',
    "sizes.csv": "name,width,height\nt,9,9",
    "data.yaml": "names:\n  0: cat\n  1: dog\n",
    "c.csv": "id,name,r,g,b\n0,cat,0,0,0\n1,dog,9,9,9\n",
    "c.txt": "0 cat #000000\n1 dog 9 9 9\n",
    "info.json": '{"classes": 2, "label": ["a", "b"], "label2train": [[0, 0], [1, 1]], "palette": [[0, 0, 0]]}',
    "list.txt": "m.png\n",
    "b.csv": "image,class,xmin,ymin,xmax,ymax,score\na.jpg,cat,1,2,3,4,0.5\n",
    "a.json": '{"shapes": [{"label": "cat", "points": [[1, 2], [3, 4]], "shape_type": "circle"}], "imageWidth": 9}',
    "set.yaml": "path: .\nval: [images]\nnc: 1\nkpt_shape: [1, 3]\n",
    "images/p.png": np.eye(4, dtype=np.uint8),
    "labels/p.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 2",
    "run/labels/p.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 0.3 0.9",
    "dataset.json": '{"labels": {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}}',
    "m.bmp": np.eye(4, dtype=bool),
    "m.gif": np.eye(4, dtype=np.uint8),
    "m.png": np.eye(9, dtype=np.uint8),
    "m.tif": np.eye(4, dtype=np.uint8),
    "m.npy": np.eye(4, dtype=np.uint8),
}
FUZZED = {
    "rings.json": "box --target rings.json --pred rles.json --iou-type segm",
    "rles.json": "box --target rings.json --pred rles.json --iou-type segm",
    "polys.json": "box --target rings.json --pred polys.json --iou-type obb",
    "seg/t.txt": "box --target seg --pred seg/t.txt --iou-type segm --image-sizes sizes.json",
    "dota/t.txt": "box --target dota --pred Task1_ship.txt --iou-type obb",
    "Task1_ship.txt": "box --target dota --pred Task1_ship.txt --iou-type obb --protocol dota",
    "t.txt": "box --target t.txt --pred p.txt",
    "p.txt": "box --target t.txt --pred p.txt",
    "a.xml": "box --target a.xml --pred t.json",
    "t.json": "box --target t.json --pred p.json",
    "p.json": "box --target t.json --pred p.json",
    "sizes.json": "box --target t.txt --pred p.txt --image-sizes sizes.json",
    "sizes.csv": "box --target t.txt --pred p.txt --image-sizes sizes.csv",
    "data.yaml": "box --target t.txt --pred p.txt --classes data.yaml",
    "c.csv": "seg --target m.png --pred m.png --classes c.csv",
    "c.txt": "seg --target m.png --pred m.png --classes c.txt",
    "info.json": "seg --target m.png --pred m.png --info info.json",
    "list.txt": "seg --target list.txt --pred m.png --num-classes 2",
    "b.csv": "box --target t.json --pred b.csv",
    "a.json": "box --target a.json --pred b.csv",
    "set.yaml": "box --target set.yaml --pred run",
    "run/labels/p.txt": "box --target labels --pred run/labels --pred-format pose",
    "dataset.json": "seg --target m.png --pred m.png --classes dataset.json",
    **{
        name: f"seg --target {name} --pred {name} --num-classes 2"
        for name in ("m.png", "m.tif", "m.npy", "m.bmp", "m.gif")
    },
}
TOKENS = ["null", "true", "[]", "{}", "[[1]]", '""', '"x"', "-1", "1e999", "NaN", "0.5", "9" * 25, "<a>", r"\ud800", ""]
TOKENS += list('²",;:\\/#&\n ')
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))


def mutated(rng, data):
    for _ in range(rng.randint(1, 2)):
        pattern = rng.choice([rb"[\w.]+", rb'"[^"]*"|[\d.]+|\[[^][]*\]|\{[^{}]*\}', rb"(?s)."])
        if found := list(re.finditer(pattern, data)):
            place = rng.choice(found)
            new = rng.choice(TOKENS).encode() if rng.random() < 0.8 else bytes([rng.randrange(256)])
            data = data[: place.start()] + new + data[place.end() :]
    return data


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FUZZED)
@pytest.mark.slow
def test_fuzzed_files(name, files):
    files(SEEDS)
    assert run(*FUZZED[name].split())[0] == 0
    original, statuses = Path(name).read_bytes(), set()
    for seed in range(ROUNDS):
        files({name: mutated(random.Random(seed), original)})
        statuses.add(run(*FUZZED[name].split(), json="-", csv="out.csv")[0])
    assert 2 in statuses <= {0, 2}
