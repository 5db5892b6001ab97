# The five likeliest ImageNet classes of an image. docs/configs.md says how to export the model.
version: 1

inputs:
  photo: {type: image, decode: any}

models:
  classifier: {path: imagenet/resnet18.onnx, batching: true}

steps:
  photo_in: {op: to_tensor, from: photo, height: 224, width: 224, fit: cover, crop_ratio: 0.875,
             mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  logits:   {model: classifier, from: photo_in}
  odds:     {op: softmax, from: logits}
  class:    {op: classify, from: odds, labels: {file: imagenet/labels.txt}, top: 5}

outputs:
  classes:
    fields: {label: class.top_label, score: class.top_score, index: class.top_index}
