/* Small arithmetic, and numbers as text. Parsing ignores the process's locale, so that a config
 * means the same in every program that loads it. */
#ifndef TARN_BASE_NUMBERS_H
#define TARN_BASE_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t min_int(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t max_int(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* Unlike fmin and fmax, each is one instruction. If either number is NaN they give `a`. */
static inline double lesser(double a, double b) {
  return b < a ? b : a;
}

static inline double greater(double a, double b) {
  return b > a ? b : a;
}

static inline int64_t clamp_int(int64_t value, int64_t low, int64_t high) {
  return max_int(low, min_int(value, high));
}

static inline int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

/* The smallest size, up to `most`, that splits `count` things into as few parts as `most` does. */
static inline int64_t even_part(int64_t count, int64_t most) {
  return divide_up(count, divide_up(count, most));
}

/* Multiplies values that are not negative. Overflow gives INT64_MAX, which fails any later
 * limit. */
static inline int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* False unless the whole text is one finite number. */
bool parse_number(const char *text, double *out);
/* Reads a size such as "512MiB", "0.5 GB", "96M" or "1048576" into bytes. A bare K, M, G or T is
 * binary. Returns false unless the text is a size from 1 byte to 2^60. */
bool parse_size(const char *text, uint64_t *out);

typedef struct {
  char text[24];
} size_text_t;

/* Formats a size for a message, such as "4.5 MiB". Use `.text` within the same expression. */
size_text_t size_text(uint64_t bytes);

double monotonic_seconds(void);

#endif
