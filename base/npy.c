#include "base/npy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/numbers.h"

/* NumPy's own reader has this limit too. */
enum { HEADER_LIMIT = 10000 };

#define refuse(error, ...) error_set(error, PIPELINE_BAD_INPUT, __VA_ARGS__)

static const struct {
  char kind;
  int64_t low, high;
} types[] = {
    [PIPELINE_FLOAT32] = {'f'},
    [PIPELINE_FLOAT16] = {'f'},
    [PIPELINE_INT64] = {'i', INT64_MIN, INT64_MAX},
    [PIPELINE_INT32] = {'i', INT32_MIN, INT32_MAX},
    [PIPELINE_UINT8] = {'u', 0, UINT8_MAX},
    [PIPELINE_BOOL] = {'b'},
    [PIPELINE_INT8] = {'i', INT8_MIN, INT8_MAX},
    [PIPELINE_INT16] = {'i', INT16_MIN, INT16_MAX},
    [PIPELINE_FLOAT64] = {'f'},
    [PIPELINE_UINT16] = {'u', 0, UINT16_MAX},
};

/* ---- The header: a Python dict with three keys ----------------------------------------------- */

static bool accept(const char **at, const char *token) {
  *at += strspn(*at, " ");
  if (strncmp(*at, token, strlen(token)) != 0) return false;
  *at += strlen(token);
  return true;
}

/* The text after the key's colon, or "" without the key. */
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at && accept(&at, key) && accept(&at, ":") ? at + strspn(at, " ") : "";
}

static pipeline_status_t parse_type(const char *at, npy_t *npy, pipeline_error_t *error) {
  /* With its closing quote, each code is three characters, and matches only itself. */
  static const char known[] = "f2' f4' f8' i1' i2' i4' i8' u1' u2' u4' u8' b1'";
  char order = 0;
  char code[4] = "";
  if (*at == '[') return refuse(error, "the .npy holds records, not numbers");
  if (sscanf(at, "'%c%3s", &order, code) != 2 || !strchr("<>|=", order) || strlen(code) != 3 ||
      !strstr(known, code)) {
    return refuse(error, "the .npy has the type %.*s, which is not a float, an integer or a bool",
                  (int)min_int(strcspn(at, ",}"), 16), at);
  }
  npy->big_endian = order == '>';
  npy->kind = code[0];
  npy->item_bytes = code[1] - '0';
  npy->dtype = npy->kind == 'f' ? PIPELINE_FLOAT32 : PIPELINE_INT64;
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    if (types[i].kind == npy->kind && dtype_sizes[i] == npy->item_bytes) npy->dtype = i;
  }
  return PIPELINE_OK;
}

static pipeline_status_t parse_shape(const char *at, npy_t *npy, pipeline_error_t *error) {
  int64_t count = 1;
  while (!accept(&at, ")")) {
    if (*at < '0' || *at > '9') return refuse(error, "the .npy's shape is damaged");
    if (npy->rank == NPY_MAX_RANK) return refuse(error, "the .npy has over %d axes", NPY_MAX_RANK);
    char *end = NULL;
    npy->shape[npy->rank] = strtoll(at, &end, 10);
    count = saturating_multiply(count, npy->shape[npy->rank++]);
    at = end + (*end == 'L'); /* As Python 2 wrote it. */
    accept(&at, ",");
  }
  if (count > INT32_MAX) return refuse(error, "the .npy has 2^31 elements or more");
  npy->count = count;
  return PIPELINE_OK;
}

static pipeline_status_t parse_header(const char *header, npy_t *npy, pipeline_error_t *error) {
  const char *type = value_of(header, "'descr'");
  const char *order = value_of(header, "'fortran_order'");
  const char *shape = value_of(header, "'shape'");
  npy->fortran_order = accept(&order, "True");
  if (!*type || !(npy->fortran_order || accept(&order, "False")) || !accept(&shape, "(")) {
    return refuse(error, "the .npy's header is damaged");
  }
  const pipeline_status_t status = parse_type(type, npy, error);
  return status ? status : parse_shape(shape, npy, error);
}

static uint64_t load_bits(const uint8_t *from, size_t bytes, bool big_endian) {
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes; i++) bits = bits << 8 | from[big_endian ? i : bytes - 1 - i];
  return bits;
}

pipeline_status_t npy_parse(const void *file, size_t bytes, npy_t *out, pipeline_error_t *error) {
  enum { VERSION_AT = 6, LENGTH_AT = 8, SHORTEST = 12 };
  const uint8_t *data = file;
  *out = (npy_t){0};
  if (bytes < SHORTEST || memcmp(data, "\x93NUMPY", VERSION_AT) != 0) {
    const bool is_zip = bytes >= 2 && memcmp(data, "PK", 2) == 0;
    return refuse(error, "the file is not a .npy%s", is_zip ? "; save one array, not a .npz" : "");
  }
  const int version = data[VERSION_AT];
  if (version < 1 || version > 3) return refuse(error, "the .npy is of version %d", version);
  const size_t start = LENGTH_AT + (version == 1 ? 2 : 4);
  const size_t length = load_bits(data + LENGTH_AT, start - LENGTH_AT, false);
  if (length > HEADER_LIMIT) {
    return refuse(error, "the .npy's header is over the limit of %d bytes", HEADER_LIMIT);
  }
  if (length > bytes - start) return refuse(error, "the .npy is cut short");
  char header[HEADER_LIMIT + 1] = "";
  memcpy(header, data + start, length);
  const pipeline_status_t status = parse_header(header, out, error);
  if (status != PIPELINE_OK) return status;
  out->items = data + start + length;
  const size_t present = bytes - start - length;
  const size_t needed = out->count * out->item_bytes;
  if (present == needed) return PIPELINE_OK;
  return refuse(error, "the .npy %s: its shape takes %zu bytes, and it has %zu",
                present < needed ? "is cut short" : "is too long", needed, present);
}

/* ---- The items ------------------------------------------------------------------------------- */

size_t npy_bytes(const npy_t *npy, pipeline_dtype_t dtype) {
  return npy->count * dtype_sizes[dtype];
}

static size_t place_in_file(const npy_t *npy, size_t row_major) {
  if (!npy->fortran_order) return row_major;
  size_t place = 0;
  for (size_t axis = npy->rank; axis--;) {
    place = place * npy->shape[axis] + row_major % npy->shape[axis];
    row_major /= npy->shape[axis];
  }
  return place;
}

static float float_of_half(uint64_t bits) {
  const int exponent = (int)(bits >> 10 & 31);
  const float fraction = (float)(bits & 1023);
  float size = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

/* Changes the bits of an item to those of another type. False if it does not fit. */
static bool convert(const npy_t *npy, pipeline_dtype_t dtype, uint64_t *bits) {
  if (npy->kind == 'f') {
    double wide;
    float narrow;
    memcpy(&wide, bits, sizeof wide);
    memcpy(&narrow, bits, sizeof narrow);
    if (npy->item_bytes != sizeof wide) wide = npy->item_bytes == 2 ? float_of_half(*bits) : narrow;
    narrow = (float)wide;
    memcpy(bits, dtype == PIPELINE_FLOAT64 ? (void *)&wide : &narrow, dtype_sizes[dtype]);
    return !isinf(narrow) || isinf(wide);
  }
  const uint64_t sign = npy->kind == 'i' ? (uint64_t)1 << (8 * npy->item_bytes - 1) : 0;
  *bits = (*bits ^ sign) - sign;
  const int64_t value = (int64_t)*bits;
  return value >= (sign ? types[dtype].low : 0) && value <= types[dtype].high;
}

static bool is_integer(char kind) {
  return kind == 'i' || kind == 'u';
}

pipeline_status_t npy_read(const npy_t *npy, pipeline_dtype_t dtype, void *to,
                           pipeline_error_t *error) {
  const bool same = npy->kind == types[dtype].kind && npy->item_bytes == dtype_sizes[dtype];
  if (!same && !(npy->kind == 'f' && (dtype == PIPELINE_FLOAT32 || dtype == PIPELINE_FLOAT64)) &&
      !(is_integer(npy->kind) && is_integer(types[dtype].kind))) {
    if (npy->kind == 'b') return refuse(error, "the .npy holds bool, not %s", dtype_names[dtype]);
    return refuse(error, "the .npy holds %s%s%zu, not %s", npy->kind == 'u' ? "u" : "",
                  npy->kind == 'f' ? "float" : "int", 8 * npy->item_bytes, dtype_names[dtype]);
  }
  if (same && !npy->big_endian && !npy->fortran_order && npy->count) {
    memcpy(to, npy->items, npy_bytes(npy, dtype));
    return PIPELINE_OK;
  }
  const size_t width = dtype_sizes[dtype];
  for (size_t i = 0; i < npy->count; i++) {
    const uint8_t *item = npy->items + place_in_file(npy, i) * npy->item_bytes;
    uint64_t bits = load_bits(item, npy->item_bytes, npy->big_endian);
    if (!same && !convert(npy, dtype, &bits)) {
      return refuse(error, "element %zu of the .npy does not fit in %s", i, dtype_names[dtype]);
    }
    /* Every machine that Tarn runs on is little-endian. */
    memcpy((uint8_t *)to + i * width, &bits, width);
  }
  return PIPELINE_OK;
}
