# Reads a page by regions: titles, paragraphs, tables, figures and their captions, headers and footers.
version: 1

x-imagenet: &imagenet {op: to_tensor, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
x-ppocr:    &ppocr {op: to_tensor, channels: bgr, mean: 0.5, std: 0.5}

inputs:
  page: {type: image, decode: any}

models:
  orientation: {path: document/orientation.onnx, precision: fp16, batching: true}
  layout:      {path: document/layout.onnx, precision: fp16, batching: true}
  detector:    {path: ppocr-v6/det.onnx, precision: fp16, pinned: true, batching: true}
  classifier:  {path: ppocr-v4/cls.onnx, precision: fp16, batching: true}
  recognizer:  {path: ppocr-v6/rec.onnx, precision: fp16, quota: 1GiB, batching: true}

steps:
  # The model's classes are clockwise quarter turns, and each label is the turn that undoes one.
  # It guesses at scraps that are not pages, so only a sure answer counts.
  turn_in:   {<<: *imagenet, from: page, height: 224, width: 224, fit: cover, crop_ratio: 0.875}
  turns:     {model: orientation, from: turn_in}
  turn:      {op: classify, from: turns, labels: [0, 270, 180, 90]}
  sheet:     {op: rotate, from: {image: page, degrees: turn.label},
              when: {turn.score: {above: 0.8}}, else: page}

  layout_in: {<<: *imagenet, from: sheet, height: 800, width: 608}
  heads:     {model: layout, from: layout_in}
  boxes:     {op: picodet_boxes, from: heads, labels: {metadata: character}, threshold: 0.4}
  areas:     {op: nms, from: boxes, iou: 0.5, per_class: false}

  # Lines are found on the whole page and read as in ocr.yaml, so none depends on the layout.
  page_in:   {<<: *ppocr, from: sheet, min_side: 736, max_scale: 2, max_side: 2000, multiple_of: 32}
  heatmap:   {model: detector, from: page_in}
  lines:     {op: db_boxes, from: heatmap, threshold: 0.2, box_threshold: 0.4, unclip: 1.5}
  strip:     {op: crop, from: {image: page, region: lines.quad}, lay_flat: true}
  angle_in:  {<<: *ppocr, from: strip, height: 48, width: 192, fit: crop_or_pad, windows: 3,
              overlap: false}
  angles:    {model: classifier, from: angle_in}
  angle:     {op: classify, from: angles, labels: [0, 180]}
  guess:     {op: rotate, from: {image: strip, degrees: angle.label}}
  upright:   {op: orient, from: {image: guess, confidence: angle.score}}
  text_in:   {<<: *ppocr, from: upright, height: 48, min_width: 192, width_step: 64}
  letters:   {model: recognizer, from: text_in}
  reading:   {op: ctc_decode, from: letters, alphabet: {metadata: character}, trim: true}
  legible:   {op: filter, from: reading, min_score: 0.5}

  regions:   {op: assign, from: {image: legible.upright, text: reading.text}, regions: areas,
              columns: true, whole_rows: true, outside: text, keep_empty: figure}
  passage:   {op: join, from: {text: regions.item_text, row: regions.item_row}}
  whole:     {op: join, from: passage, sort: false, row_separator: "\n\n"}

outputs:
  text: whole
  regions:
    fields: {kind: regions.label, text: passage, quad: regions.quad, score: regions.score}
