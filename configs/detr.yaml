# Finds COCO's 80 kinds of object with DETR. docs/configs.md says how to export the model.
version: 1

# DETR keeps COCO's own numbers for the classes, which have gaps.
x-coco: &coco [
  unused, person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
  fire hydrant, unused, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow,
  elephant, bear, zebra, giraffe, unused, backpack, umbrella, unused, unused, handbag, tie,
  suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard,
  surfboard, tennis racket, bottle, unused, wine glass, cup, fork, knife, spoon, bowl, banana,
  apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch,
  potted plant, bed, unused, dining table, unused, unused, toilet, unused, tv, laptop, mouse,
  remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, unused, book, clock,
  vase, scissors, teddy bear, hair drier, toothbrush]

inputs:
  photo: {type: image, decode: any}

models:
  detector: {path: detr/detr-resnet-50.onnx}

steps:
  photo_in: {op: to_tensor, from: photo, short_side: 800, max_side: 1333, rounding: down,
             interpolation: pillow_bilinear, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  heads:    {model: detector, from: photo_in}
  # DETR finds each thing once, so no `nms` follows.
  objects:  {op: detr_boxes, from: heads, labels: *coco, threshold: 0.7}

outputs:
  objects:
    fields: {quad: objects.quad, label: objects.label, score: objects.score, index: objects.index}
