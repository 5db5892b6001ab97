# Reads the lines of text in an image with PP-OCRv6: find them, turn them the right way up, read them.
version: 1

inputs:
  page: {type: image, decode: any}

models:
  detector:   {path: [ppocr-v6/det.onnx, ppocr-v4/det.onnx], precision: fp16, pinned: true, batching: true}
  classifier: {path: ppocr-v4/cls.onnx, precision: fp16, batching: true}
  recognizer: {path: [ppocr-v6/rec.onnx, ppocr-v4/rec.onnx], precision: fp16, quota: 1GiB, batching: true}

steps:
  page_in:  {op: to_tensor, from: page, min_side: 736, max_scale: 2, max_side: 2000, multiple_of: 32,
             channels: bgr, mean: 0.5, std: 0.5}
  heatmap:  {model: detector, from: page_in}
  lines:    {op: db_boxes, from: heatmap, threshold: 0.2, box_threshold: 0.4, unclip: 1.5}

  # From here on, each step gives a value for each line.
  strip:    {op: crop, from: {image: page, region: lines.quad}, lay_flat: true}
  angle_in: {op: to_tensor, from: strip, height: 48, width: 192, fit: crop_or_pad, windows: 3,
             overlap: false, channels: bgr, mean: 0.5, std: 0.5}
  angles:   {model: classifier, from: angle_in}
  angle:    {op: classify, from: angles, labels: [0, 180]}
  guess:    {op: rotate, from: {image: strip, degrees: angle.label}}
  # A long line keeps a guess that is sure. The others stand as most of the page does.
  upright:  {op: orient, from: {image: guess, confidence: angle.score}}
  text_in:  {op: to_tensor, from: upright, height: 48, min_width: 192, width_step: 64,
             channels: bgr, mean: 0.5, std: 0.5}
  letters:  {model: recognizer, from: text_in}
  reading:  {op: ctc_decode, from: letters, alphabet: {metadata: character}, trim: true}

outputs:
  lines:
    where: {reading.score: {above: 0.5}}
    reading_order: {from: upright, text: reading.text, columns: true}
    fields: {quad: lines.quad, text: reading.text, score: reading.score}
