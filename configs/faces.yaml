# Finds faces with YuNet, names them with SFace, and reads age and gender with InsightFace's
# genderage. docs/configs.md says where to get the models, and how to make a gallery.
version: 1

inputs:
  photo: {type: image, decode: any}

models:
  detector:   {path: faces/yunet.onnx, batching: true}
  recognizer: {path: faces/sface.onnx, batching: true}
  attributes: {path: faces/genderage.onnx, batching: true}

steps:
  photo_in:   {op: to_tensor, from: photo, height: 640, width: 640, fit: letterbox, place: top_left,
               channels: bgr, range: 255}
  heads:      {model: detector, from: photo_in}
  candidates: {op: yunet_boxes, from: heads, threshold: 0.6}
  faces:      {op: nms, from: candidates, iou: 0.3}

  # From here on, each step runs once for each face, and the two models run side by side.
  aligned:    {op: align, from: {image: photo, landmarks: faces.landmarks}}
  aligned_in: {op: to_tensor, from: aligned, height: 112, width: 112, range: 255}
  features:   {model: recognizer, from: aligned_in}
  embedding:  {op: l2_normalize, from: features}
  who:        {op: match, from: embedding, threshold: 0.363}  # Add `gallery: people.npy`.

  head:       {op: crop, from: {image: photo, region: faces.quad}, square: true, margin: 0.25,
               border: black}
  head_in:    {op: to_tensor, from: head, height: 96, width: 96, range: 255}
  traits:     {model: attributes, from: head_in}  # Female, male, and the age in centuries.
  pair:       {op: slice, from: traits, end: 2}
  odds:       {op: softmax, from: pair}
  gender:     {op: classify, from: odds, labels: [female, male]}
  years:      {op: scale, from: traits, factor: 100}
  age:        {op: to_number, from: years, index: 2}

outputs:
  faces:
    fields: {quad: faces.quad, score: faces.score, landmarks: faces.landmarks, id: who.id,
             similarity: who.score, gender: gender.label, gender_score: gender.score, age: age}
  embeddings: embedding
