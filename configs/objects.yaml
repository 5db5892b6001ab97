# Finds objects with YOLOv8, and has an ImageNet classifier take a closer look at the animals.
# docs/configs.md says how to export the models.
version: 1

inputs:
  photo: {type: image, decode: any}

models:
  detector:   {path: yolov8/yolov8n.onnx, batching: true}
  classifier: {path: imagenet/resnet18.onnx, batching: true}

steps:
  photo_in:   {op: to_tensor, from: photo, height: 640, width: 640, fit: letterbox, pad: 114}
  table:      {model: detector, from: photo_in}
  candidates: {op: yolo_boxes, from: table, layout: v8, labels: {metadata: names}, threshold: 0.25}
  objects:    {op: nms, from: candidates, iou: 0.45}
  animals:    {op: filter, from: objects, classes: [bird, cat, dog], min_size: 16}

  # From here on, each step runs once for each animal.
  portrait:    {op: crop, from: {image: photo, region: animals.quad}, square: true, margin: 0.1}
  portrait_in: {op: to_tensor, from: portrait, height: 224, width: 224,
                mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  logits:      {model: classifier, from: portrait_in}
  odds:        {op: softmax, from: logits}
  kind:        {op: classify, from: odds, labels: {file: imagenet/labels.txt}}

outputs:
  objects:
    fields: {quad: objects.quad, label: objects.label, score: objects.score}
  animals:
    fields: {quad: animals.quad, kind: kind.label, kind_score: kind.score, label: animals.label}
