# For examples/plugin.c, which has the op `example.palette`.
version: 1

inputs:
  photo: image

steps:
  tiles: {op: tile, from: photo, height: 256, width: 256}
  color: {op: example.palette, from: tiles.image, colors: plugin_colors.txt}

outputs:
  tiles:
    fields: {quad: tiles.quad, color: color}
