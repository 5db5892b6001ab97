#include "base/numbers.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Returns the text after the number, or NULL. */
static const char *read_number(const char *text, double *out) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  char *end = NULL;
  *out = strtod_l(text, &end, plain);
  freelocale(plain);
  return end != text && isfinite(*out) ? end + strspn(end, " ") : NULL;
}

bool parse_number(const char *text, double *out) {
  const char *rest = read_number(text, out);
  return rest && *rest == '\0';
}

bool parse_size(const char *text, uint64_t *out) {
  static const struct {
    const char *name;
    double bytes;
  } units[] = {
      {"", 1},         {"B", 1},       {"K", 0x1p10},  {"KiB", 0x1p10}, {"KB", 1e3},
      {"M", 0x1p20},   {"MB", 1e6},    {"G", 0x1p30},  {"MiB", 0x1p20}, {"GB", 1e9},
      {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 1e12},   {"TiB", 0x1p40}, {"Ki", 0x1p10},
      {"Mi", 0x1p20},  {"Gi", 0x1p30}, {"Ti", 0x1p40},
  };
  double count = 0;
  const char *unit = read_number(text, &count);
  for (size_t i = 0; unit && i < COUNT_OF(units); i++) {
    double bytes = count * units[i].bytes;
    if (strcasecmp(unit, units[i].name) != 0 || bytes < 1 || bytes > 0x1p60) continue;
    *out = (uint64_t)bytes;
    return true;
  }
  return false;
}

size_text_t size_text(uint64_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  double count = (double)bytes;
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < COUNT_OF(units); unit++) count /= 1024;
  size_text_t result;
  snprintf(result.text, sizeof result.text, "%.4g %s", count, units[unit]);
  return result;
}

double monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
