# Follows the objects in a camera's frames with YOLOX-Nano, and has an ImageNet classifier look once
# at each. docs/sequences.md explains it, and docs/configs.md says where to get the models.
version: 1

x-coco: &coco [
  person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
  stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra,
  giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
  baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork,
  knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
  cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
  cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
  hair drier, toothbrush]

inputs:
  frame: {type: image, decode: any}

models:
  detector:   {path: yolox/yolox_nano.onnx, precision: fp16, batching: true}
  classifier: {path: imagenet/resnet18.onnx, precision: fp16, batching: true}

steps:
  frame_in:   {op: to_tensor, from: frame, height: 416, width: 416, fit: letterbox, place: top_left,
               pad: 114, channels: bgr, range: 255, interpolation: opencv_linear, rounding: down}
  table:      {model: detector, from: frame_in}
  # The threshold is low, since `track` uses weak boxes to follow objects that are partly hidden.
  candidates: {op: yolo_boxes, from: table, layout: yolox, labels: *coco, threshold: 0.1}
  objects:    {op: nms, from: candidates, iou: 0.45, per_class: false}
  tracks:     {op: track, from: objects}

  # `kind` keeps its answer for each track, so it and the four steps before it run only for new ones.
  portrait:    {op: crop, from: {image: frame, region: tracks.quad}, square: true, margin: 0.1}
  portrait_in: {op: to_tensor, from: portrait, height: 224, width: 224,
                mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  logits:      {model: classifier, from: portrait_in}
  odds:        {op: softmax, from: logits}
  kind:        {op: classify, from: odds, labels: {file: imagenet/labels.txt}, per_track: once}

outputs:
  objects:
    fields: {id: tracks.id, age: tracks.age, quad: tracks.quad, label: tracks.label,
             score: tracks.score, kind: kind.label, kind_score: kind.score}
