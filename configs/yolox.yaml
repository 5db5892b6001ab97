# Finds COCO's 80 kinds of object with YOLOX-Nano. docs/configs.md says where to get the model.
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
  photo: {type: image, decode: any}

models:
  detector: {path: yolox/yolox_nano.onnx}

steps:
  # YOLOX-Tiny takes this size too, and the larger models take 640.
  photo_in:   {op: to_tensor, from: photo, height: 416, width: 416, fit: letterbox, place: top_left,
               pad: 114, channels: bgr, range: 255, interpolation: opencv_linear, rounding: down}
  table:      {model: detector, from: photo_in}
  candidates: {op: yolo_boxes, from: table, layout: yolox, labels: *coco, threshold: 0.3}
  objects:    {op: nms, from: candidates, iou: 0.45}

outputs:
  objects:
    fields: {quad: objects.quad, label: objects.label, score: objects.score, index: objects.index}
