# Reads lines of text with PP-OCRv4, each turned on its own and in rows across the page. It is faster
# than ocr.yaml, but its recognizer leaves out most of the spaces between words.
version: 1

inputs:
  page: {type: image, decode: any}

models:
  detector:   {path: ppocr-v4/det.onnx, precision: fp16, pinned: true, batching: true}
  classifier: {path: ppocr-v4/cls.onnx, precision: fp16, batching: true}
  recognizer: {path: ppocr-v4/rec.onnx, precision: fp16, quota: 1GiB, batching: true}

steps:
  page_in:  {op: to_tensor, from: page, min_side: 736, max_side: 2000, multiple_of: 32,
             channels: bgr, mean: 0.5, std: 0.5}
  heatmap:  {model: detector, from: page_in}
  lines:    {op: db_boxes, from: heatmap, threshold: 0.3, box_threshold: 0.5, unclip: 1.6}

  # From here on, each step runs once for each line.
  strip:    {op: crop, from: {image: page, region: lines.quad}, lay_flat: true}
  angle_in: {op: to_tensor, from: strip, height: 48, width: 192, fit: crop_or_pad, windows: 3,
             overlap: false, channels: bgr, mean: 0.5, std: 0.5}
  angles:   {model: classifier, from: angle_in}
  angle:    {op: classify, from: angles, labels: [upright, flipped]}
  upright:  {op: rotate, from: strip, degrees: 180,
             when: {angle.label: flipped, angle.score: {above: 0.9}}, else: strip}
  text_in:  {op: to_tensor, from: upright, height: 48, min_width: 192, width_step: 64,
             channels: bgr, mean: 0.5, std: 0.5}
  letters:  {model: recognizer, from: text_in}
  reading:  {op: ctc_decode, from: letters, alphabet: {metadata: character}}

outputs:
  lines:
    where: {reading.score: {above: 0.5}}
    reading_order: upright
    fields: {quad: lines.quad, text: reading.text, score: reading.score}
