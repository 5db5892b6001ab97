// Image files made to order, for the tests of decoding.
#ifndef TARN_TESTS_PIPELINE_IMAGE_FILES_H
#define TARN_TESTS_PIPELINE_IMAGE_FILES_H

#include <cstdio>

// It needs <cstdio> before it.
#include <jpeglib.h>

#include "tests/support/api.h"

struct JpegKind {
  int width;
  int height;
  int components = 3;
  int across = 2;  // Luma samples for each of chroma.
  int down = 2;
  int quality = 85;
  int noise = 20;
  int restart_interval = 0;
  bool own_tables = false;
  bool progressive = false;
  int blank_rows = 0;  // At the top.
};

// Gradients with noise on them.
inline std::string MakeJpeg(const JpegKind &kind) {
  jpeg_compress_struct jpeg;
  jpeg_error_mgr errors;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char *data = nullptr;
  unsigned long bytes = 0;
  jpeg_mem_dest(&jpeg, &data, &bytes);
  jpeg.image_width = kind.width;
  jpeg.image_height = kind.height;
  jpeg.input_components = kind.components;
  jpeg.in_color_space = kind.components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kind.quality, TRUE);
  jpeg.comp_info[0].h_samp_factor = kind.components == 1 ? 1 : kind.across;
  jpeg.comp_info[0].v_samp_factor = kind.components == 1 ? 1 : kind.down;
  jpeg.restart_interval = kind.restart_interval;
  jpeg.optimize_coding = kind.own_tables;
  if (kind.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::minstd_rand random(kind.width);
  std::vector<uint8_t> row(static_cast<size_t>(kind.width) * kind.components);
  for (int y = 0; y < kind.height; y++) {
    for (size_t i = 0; i < row.size(); i++) {
      row[i] =
          i / kind.components * (i % kind.components + 1) / 2 + y + random() % (kind.noise + 1);
    }
    if (y < kind.blank_rows) std::fill(row.begin(), row.end(), 255);
    JSAMPROW rows = row.data();
    jpeg_write_scanlines(&jpeg, &rows, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(reinterpret_cast<char *>(data), bytes);
  free(data);
  return file;
}

inline std::string AwkwardFile(const std::string &name) {
  return ReadFile("tests/data/ocr/awkward/" + name);
}

#endif
