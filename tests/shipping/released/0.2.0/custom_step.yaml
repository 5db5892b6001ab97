# For examples/custom_step.c, which registers the op `count_above`.
version: 1

inputs:
  photo: image

steps:
  tiles:  {op: tile, from: photo, height: 256, width: 256}
  count:  {op: count_above, from: tiles.image, level: 250}
  number: {op: to_number, from: count}

outputs:
  tiles:
    fields: {quad: tiles.quad, overexposed: number}
