"""Writes each fuzz target's seeds, its dictionary, and the workshop that it runs in.

Usage: seeds.py FOLDER TARGET...
"""

import io
import itertools
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import test_control_flow
import test_counted_outputs
import test_further_operators
import test_fusions
import test_more_operators
import test_operators
import test_quantized
import test_runtime_operators
from graphs import RUNTIME, Graph
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
SMALL_INPUT = "in: {op: to_tensor, from: page, height: 16, width: 16, fit: letterbox, pad: 114}"

# Each is models, steps and an output. Their names differ, so that they also make one config.
CHAINS = {
    "text": (
        "same: {path: same.onnx, precision: fp16, quota: 8MiB, pinned: yes}, bright: bright.onnx",
        """page_in: &base {op: to_tensor, from: page, max_side: 24, multiple_of: 4, mean: [0, 0, 0]}
  map: {model: bright, from: page_in, batch: 1, lanes: 2}
  lines: {op: db_boxes, from: map, unclip: 1.6}
  strip: {op: crop, from: {image: page, region: lines.quad}, lay_flat: true}
  turned: {op: rotate, from: strip, degrees: 180, when: {lines.score: {above: 0.9}}, else: strip}
  text_in: {op: to_tensor, from: turned, height: 2, width: 4, fit: crop_or_pad}
  letters: {model: same, from: text_in}
  reading: {op: ctc_decode, from: letters, alphabet: {metadata: letters}}""",
        "{reading_order: turned, where: {lines.score: {at_least: 0}}, fields: {q: lines.quad, "
        "t: reading.text, c: {fields: {q: reading.character_quad}}}}",
    ),
    "given": (
        "",
        """part: {op: crop, from: {image: page, region: regions.quad}, square: true, margin: 0.1}
  pixels: {op: to_pixels, from: part, height: 3}
  apart: {op: nms, from: regions}""",
        "{fields: {p: pixels, q: apart.quad}}",
    ),
    "tiled": (
        "mean: {path: mean.onnx, lazy: true}",
        """tiles: {op: tile, from: page, height: 12, width: 12, overlap: 2}
  tile_in: {op: to_tensor, from: tiles, height: 4, min_width: 4, width_step: 2, max_width: 8}
  means: {model: mean, from: tile_in, outputs: {scores: y}}
  color: {op: classify, from: means, labels: {file: colors.txt}, top: 2}
  reds: {op: filter, from: color, classes: [red], min_score: 0.1, best: 2}
  vote: {op: reduce, from: color.label, by: vote}
  average: {op: reduce, from: means, by: mean, across: tiles}""",
        "{fields: {v: vote, a: average, r: {fields: {l: reds.color.label}}}}",
    ),
    "numbers": (
        "",
        """scaled: {op: scale, from: row, factor: 2, offset: 1}
  pair: {op: slice, from: scaled, start: 1, end: -1, axis: 1}
  odds: {op: softmax, from: pair}
  first: {op: to_number, from: odds, index: 0}
  unit: {op: l2_normalize, from: row}
  who: {op: match, from: unit, threshold: 0.3, gallery: people.npy, ids: people.txt}""",
        "{fields: {n: first, w: who.id}}",
    ),
    "objects": (
        "table: table.onnx",
        f"""{SMALL_INPUT}
  rows: {{model: table, from: in}}
  found: {{op: yolo_boxes, from: rows, layout: v8, labels: [car, bus], normalized: true}}
  kept: {{op: nms, from: found, iou: 0.4, per_class: no}}""",
        "{fields: {q: kept.quad, l: kept.label}}",
    ),
    "shapes": (
        "seg: seg.onnx, maps: maps.onnx",
        f"""{SMALL_INPUT}
  seg_rows: {{model: seg, from: in}}
  protos: {{model: maps, from: in}}
  things: {{op: yolo_boxes, from: [seg_rows, protos], layout: v8_seg, labels: [a], normalized: on}}
  shape: {{op: instance_mask, from: {{quad: things.quad, weights: things.mask_weights,
    prototypes: protos}}}}
  poses: {{op: yolo_boxes, from: seg_rows, layout: v8_pose, labels: [a], normalized: on}}
  scene: {{op: semantic_mask, from: protos, labels: [a, b, c]}}""",
        "{fields: {s: {fields: {o: shape.outline, m: shape.mask}}, m: scene.mask, "
        "p: {fields: {v: poses.visibility}}}}",
    ),
    "queries": (
        "detr: detr.onnx, yolox: yolox.onnx",
        f"""{SMALL_INPUT}
  answers: {{model: detr, from: in}}
  asked: {{op: detr_boxes, from: answers, labels: [a], logits: false, threshold: 0.1}}
  offsets: {{model: yolox, from: in}}
  placed: {{op: yolo_boxes, from: offsets, layout: yolox, labels: [a], threshold: 0.1}}""",
        "{fields: {a: {fields: {q: asked.quad}}, p: {fields: {q: placed.quad}}}}",
    ),
    "layout": (
        "pico: pico.onnx",
        f"""{SMALL_INPUT}
  sides: {{model: pico, from: in}}
  areas: {{op: picodet_boxes, from: sides, labels: [0, 90], strides: [8], threshold: 0.1}}
  piece: {{op: crop, from: {{image: page, region: areas.quad}}}}
  guess: {{op: rotate, from: {{image: piece, degrees: areas.label}}}}
  stood: {{op: orient, from: {{image: guess, confidence: areas.score}}, min_aspect: 2}}
  held: {{op: assign, from: {{image: stood, text: areas.label}}, regions: areas, columns: yes}}
  words: {{op: join, from: {{text: held.item_text, quad: held.item_quad}}, direction: rtl}}""",
        "{fields: {t: words}, reading_order: {from: held.quad, text: words, columns: yes}}",
    ),
    "frames": (
        "echo: echo.onnx",
        """tracks: {op: track, from: regions, min_frames: 1, lost_frames: 2, max_tracks: 9}
  patch: {op: crop, from: {image: page, region: tracks.quad}}
  patch_in: {op: to_tensor, from: patch, height: 1, width: 1}
  kind: {op: classify, from: patch_in, labels: [a, b, c], per_track: {every: 2}}
  echo: {model: echo, from: row, feedback: {input1: {from: y, shape: [1, 4], initial: 1}}}""",
        "{fields: {e: echo, t: {fields: {i: tracks.id, k: kind.label}}}}",
    ),
    "grids": (
        "grid: grid.onnx",
        f"""{SMALL_INPUT}
  cells: {{model: grid, from: in}}
  anchored: {{op: yolo_boxes, from: [cells], layout: v5, labels: [a], anchors: [[4, 4, 8, 6]]}}""",
        "anchored.quad",
    ),
    **{
        op: (
            f"{op}: {op}.onnx",
            f"""{SMALL_INPUT}
  {op}_heads: {{model: {op}, from: in}}
  {op}: {{op: {op}_boxes, from: {op}_heads, threshold: 0.1, strides: [8]{more}}}
  {op}_2: {{op: align, from: {{image: page, landmarks: {op}.landmarks}}, height: 4, width: 4}}""",
            f"{op}_2",
        )
        for op, more in [("yunet", ""), ("scrfd", ""), ("retinaface", ", sizes: [[4, 8]]")]
    },
}
HEADS = {
    "table": [(1, 6, 20)],
    "seg": [(1, 8, 10)],
    "maps": [(1, 3, 4, 4)],
    "detr": [(1, 5, 2), (1, 5, 4)],
    "yolox": [(1, 6, 6)],
    "pico": [(1, 4, 2), (1, 4, 8)],
    "grid": [(1, 12, 2, 2)],
    "yunet": [(1, 4, 1), (1, 4, 1), (1, 4, 4), (1, 4, 10)],
    "scrfd": [(8, 1), (8, 4), (8, 10)],
    "retinaface": [(1, 8, 4), (1, 8, 2), (1, 8, 10)],
}


def config(models, steps, outputs):
    inputs = "{page: image, regions: boxes, row: {type: float32, shape: [n, 4]}}"
    return (
        f"version: 1\ninputs: {inputs}\nmodels: {{{models}}}\nsteps:\n  {steps}\n"
        f"outputs: {{{outputs}}}\n"
    ).encode()


def chains(*names):
    models, steps, outputs = zip(*(CHAINS[name] for name in names), strict=True)
    return config(
        ", ".join(filter(None, models)),
        "\n  ".join(dict.fromkeys("\n  ".join(steps).split("\n  "))),
        ", ".join(f"{name}: {output}" for name, output in zip(names, outputs, strict=True)),
    )


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def write_workshop(folder):
    def save(name, build, rank=4):
        g = Graph(folder)
        g.path = folder / f"{name}.onnx"
        g.save(build(g, g.input(*[1] * rank)))
        return g.path

    def as_y(g, x):
        g.nodes[-1].output[0] = "y"
        return "y"

    def heads(shapes):
        return lambda g, x: [
            g.Reshape(g.Slice(g.Reshape(x, [-1]), [70], [70 + int(np.prod(shape))]), list(shape))
            for shape in shapes
        ]

    save("bright", lambda g, x: g.ReduceMax(x, [1]))
    save("mean", lambda g, x: as_y(g, g.GlobalAveragePool(x)))
    save("echo", lambda g, x: as_y(g, g.Add(x, g.input(1, 4))), rank=2)
    for name, shapes in HEADS.items():
        save(name, heads(shapes))
    same = onnx.load(save("same", lambda g, x: g.Reshape(x, [0, -1, 4])))
    onnx.helper.set_model_props(same, {"letters": "a\nb\né"})
    onnx.save(same, folder / "same.onnx")

    def one_step(step, models=""):
        return config(models, f"a: {step}", "a: a.score")

    letters = "{op: ctc_decode, from: c, alphabet: {metadata: k}}\n  c: {model: m, from: b}\n  "
    files = {
        "colors.txt": b"red\ngreen\nblue\n",
        "people.npy": npy(np.eye(2, 4, dtype=np.float32)),
        "people.txt": b"Ada\nAlan\n",
        "weights": bytes(range(256)) * 8,
        "steps.yaml": chains(*CHAINS),
        "labels.yaml": one_step("{op: classify, from: row, labels: case.txt}"),
        "rows.yaml": one_step(
            "{op: match, from: row, threshold: 0, gallery: case.npy, ids: people.txt}"
        ),
        "ids.yaml": one_step(
            "{op: match, from: row, threshold: 0, gallery: people.npy, ids: case.txt}"
        ),
        "metadata.yaml": one_step(
            letters + "b: {op: to_tensor, from: page, height: 2, width: 2}", "m: case.onnx"
        ),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)


def config_seeds(workshop):
    yield from map(chains, CHAINS)
    yield chains("frames") + b"sequences: {max: 2, idle_seconds: 9, max_state: 1KiB}\n"
    yield chains("numbers").replace(b"\n", b"\r\n").decode().encode("utf-16")
    yield config("", "a: &a {op: scale, from: row}\n  b:\n    <<: [*a]\n    from: a", '"é": b')


def names_read(node):
    inner = (inner for attribute in node.attribute for inner in attribute.g.node)
    return set(node.input).union(*map(names_read, inner))


def with_one_output(model, feeds, output):
    """The part of a model that one output needs, with its inputs' shapes declared."""
    part = onnx.ModelProto(ir_version=9, opset_import=model.opset_import)
    needed, nodes = {output.name}, []
    for node in reversed(model.graph.node):
        if needed & set(node.output):
            needed |= names_read(node) - {""}
            nodes.insert(0, node)
    part.graph.node.extend(nodes)
    part.graph.initializer.extend(x for x in model.graph.initializer if x.name in needed)
    part.graph.input.extend(
        onnx.helper.make_tensor_value_info(
            x.name, x.type.tensor_type.elem_type, feeds[x.name].shape
        )
        for x in model.graph.input
        if x.name in needed
    )
    part.graph.output.append(output)
    return part


def model_seeds(workshop):
    """The cases of the operators' and fusions' tests, with computed and with constant inputs."""
    plain = [*test_fusions.PLACEMENTS.values(), *(case[0] for case in test_fusions.CASES.values())]
    plain += [*test_control_flow.CASES.values(), *test_counted_outputs.CASES.values()]
    plain += [*test_further_operators.CASES.values(), *test_runtime_operators.CASES.values()]
    plain += [(build, 21) for build in test_quantized.CASES.values()]
    plain += [
        lambda g, op=op, gates=gates: getattr(g, op)(
            g.input(3, 2, 2), *g.weights(2, 1, 2 * gates, 2), hidden_size=2
        )
        for op, gates in test_further_operators.GATES.items()
    ]
    both = [*test_operators.CASES.values(), *test_more_operators.CASES.values()]
    for case, kind in [
        *itertools.product(plain, [Graph]),
        *itertools.product(both, [Graph, test_more_operators.Constant]),
    ]:
        build, opset = case if isinstance(case, tuple) else (case, 18)
        g = kind(workshop, opset)
        g.save(build(g))
        model = onnx.load(g.path)
        for output in model.graph.output:
            yield with_one_output(model, g.feeds, output).SerializeToString()
    for dtype, raw in itertools.product([1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 21, 22], [False, True]):
        g = Graph(workshop)
        g.save(g.Add(g.input(3), g.Cast("w", to=1)))
        model = onnx.load(g.path)
        model.graph.initializer.append(onnx.helper.make_tensor("w", dtype, [30, 3], [1] * 90))
        if raw:
            entries = {"location": "weights", "offset": "3"}.items()
            model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
            for key, value in entries:
                model.graph.initializer[0].external_data.add(key=key, value=value)
        yield model.SerializeToString()
    g = Graph(workshop)
    g.save(g.Twice(g.input(3), domain=RUNTIME["domain"], slope=0.5))
    model = onnx.load(g.path)
    model.functions.append(
        onnx.parser.parse_function(
            f'''<domain: "{RUNTIME["domain"]}", opset_import: ["": 18]> Twice <slope> (x) => (y) {{
                half = LeakyRelu <alpha: float = @slope> (x)
                y = Add(half, half)
            }}'''
        )
    )
    yield model.SerializeToString()
    for value in [{"value_ints": [1]}, {"value_float": 2.0}, {"value_floats": [1.0, 2.0]}]:
        g = Graph(workshop)
        g.save(g.Constant(**value))
        yield g.path.read_bytes()


def image_seeds(workshop):
    pixels = Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 17, 4), np.uint8))
    forms = [("PNG", mode, {}) for mode in ("1", "L", "LA", "RGB", "RGBA", "I;16")]
    forms += [("PNG", "P", {"transparency": 1}), ("JPEG", "RGB", {"restart_marker_blocks": 1})]
    forms += [("JPEG", m, {"progressive": p}) for m in ("L", "RGB", "CMYK") for p in (False, True)]
    forms += [("BMP", mode, {}) for mode in ("1", "P", "RGB", "RGBA")]
    forms += [("TIFF", "L", {"save_all": True, "append_images": [pixels]})]
    for index, (kind, mode, options) in enumerate(forms):
        file, exif = io.BytesIO(), Image.Exif()
        exif[0x0112] = index % 9
        exif.endian = "<>"[index % 2]
        image = (pixels.convert("L") if mode == "I;16" else pixels).convert(mode)
        image.save(file, kind, exif=exif, **options)
        yield file.getvalue()


def small_seeds(workshop):
    boxes = np.array([[1, 2, 9, 7], [0, 0, 3, 3]])
    arrays = [npy(boxes.astype(t)) for t in ("<f2", ">f4", "<f8", "i1", ">u2", "<i4", "<u8", "?")]
    arrays += [npy(np.asfortranarray(boxes), (2, 0)), npy(boxes.reshape(1, 4, 2) / 2, (3, 0))]
    choices = [
        "page_in.max_side=8\npage_in.mean=[0.1, 0.2, 0.3]\nlines.unclip=null\ntext",
        "text_in.windows=3\nturned.degrees=90\nstrip.border=black\ntext",
        "part.margin=-0.4\npixels.width=2\napart.iou=0.1\ngiven",
        "tiles.overlap=5\nreds.classes=[red, blue]\nreds.by=size\ncolor.top=1\ntiled",
        "scaled.factor=1e30\nfirst.index=1\nwho.unknown='x'\nnumbers",
        "in.fit=letterbox\nfound.clip=off\nkept.max_boxes=1\nobjects",
        "yunet_face.template=[[0, 0], [1, 2], [3, 1], [2, 2], [4, 4]]\nyunet",
    ]
    parsers = [
        [b"512MiB", b"0.5 GB", b"cuda:12", "é€😀".encode(), b"1e3"],
        arrays,
        [npy(boxes.astype(np.float32)), npy(boxes.reshape(2, 1, 4) / 2)],
        [b"\xef\xbb\xbfa\r\nb \r\n\tc\r\nd\r\n\r\n", b"# recognizer: 00\nAda\nAlan\n"],
        [b"a\n \n\xc3\xa9", b"{0: 'a', 1: \"b\", 2: c}"],
        [text.encode() for text in choices],
    ]
    for index, seeds in enumerate(parsers):
        yield from (bytes([index]) + seed for seed in seeds)


def dictionary(target):
    """The names and texts of the code that the target reaches, and its format's own tokens."""
    folders, tokens = {
        "config": (["pipeline/steps", "pipeline/config"], "<<: |&a |*a|---\n|: |, |[]|{}|null|!!"),
        "model": (
            ["engine/onnx", "engine/operators", "engine/passes"],
            "location|offset|length|../",
        ),
        "image": ([], "IHDR|PLTE|tRNS|IDAT|eXIf|iCCP|zTXt|IEND|Exif\0\0|II*\0|MM\0*|Adobe"),
        "small": (["pipeline/steps"], "\r\n|True|'<f8'|KiB|GB|0x1p|null|\xef\xbb\xbf|{0: |,)"),
    }[target]
    words = set(tokens.split("|")) | {"-1", "0", "0.001", "65536", "2147483647", "1e38", "nan"}
    for source in (path for folder in folders for path in (ROOT / folder).rglob("*.c")):
        words |= set(re.findall(r'(?:"|PARAM\(\w+, )(\w+)[",]', source.read_text()))
    return "".join(
        '"' + "".join(f"\\x{ord(c):02x}" for c in word) + '"\n' for word in sorted(words)
    )


def main(folder, *targets):
    makers = {
        "config": config_seeds,
        "model": model_seeds,
        "image": image_seeds,
        "small": small_seeds,
    }
    for target in targets:
        home = Path(folder) / target
        for name in ("seeds", "workshop"):
            shutil.rmtree(home / name, ignore_errors=True)
            (home / name).mkdir(parents=True)
        write_workshop(home / "workshop")
        (home / "dictionary").write_text(dictionary(target))
        for index, seed in enumerate(makers[target](home / "workshop")):
            if len(seed) <= 4096:
                (home / "seeds" / str(index)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
