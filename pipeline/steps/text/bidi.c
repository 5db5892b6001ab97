/* Unicode's bidirectional algorithm (UAX #9) leads from logical order to visual order. It does so
 * by reversing runs, so it also leads back, if each character gets the level that it had on the way
 * there. Only numbers and combining marks depend on which side their neighbours are on, so those
 * are settled here first, and FriBidi does the rest. */
#include "pipeline/steps/text/bidi.h"

#include "base/shared_library.h"
#include "base/text.h"

/* ---- FriBidi 1.0's ABI, so that Tarn builds without its headers ------------------------------ */

enum {
  MASK_LETTER = 0x100,
  MASK_NUMBER_PUNCTUATION = 0x400,
  MASK_SPACE = 0x800,
  MASK_CONTROL = 0x1000 | 0x8000, /* Embeddings, overrides and isolates. */

  TYPE_NEUTRAL = 0x40,
  TYPE_LTR = 0x110,
  TYPE_RTL = 0x111,
  TYPE_ARABIC = 0x113,
  TYPE_NUMBER = 0x220,
  TYPE_ARABIC_NUMBER = 0x222,
  TYPE_NUMBER_SIGN = 0x20420, /* As $ and %. */
  TYPE_NUMBER_STOP = 0x40420, /* As the comma, the colon and the full stop. */
  TYPE_MARK = 0x80020,

  CHARSET_UTF8 = 1,
};

static struct {
  int (*decode)(int charset, const char *text, int bytes, uint32_t *out);
  int (*encode)(int charset, const uint32_t *codes, int count, char *out);
  uint32_t (*type_of)(uint32_t code);
  uint32_t (*bracket_of)(uint32_t code);
  int (*mirror)(uint32_t code, uint32_t *out);
  /* find_levels and reorder return 0 when out of memory. */
  signed char (*find_levels)(const uint32_t *types, const uint32_t *brackets, int count,
                             uint32_t *direction, signed char *levels);
  signed char (*reorder)(uint32_t flags, const uint32_t *types, int count, int offset,
                         uint32_t direction, signed char *levels, uint32_t *codes, int *order);
} fribidi;

pipeline_status_t bidi_open(pipeline_error_t *error) {
  static const char *const names[] = {
      "fribidi_charset_to_unicode", "fribidi_unicode_to_charset",
      "fribidi_get_bidi_type",      "fribidi_get_bracket",
      "fribidi_get_mirror_char",    "fribidi_get_par_embedding_levels_ex",
      "fribidi_reorder_line",       NULL};
  static shared_library_t library = {"libfribidi.so.0", names, &fribidi};
  const pipeline_status_t status = shared_library_open(&library, error);
  if (status != PIPELINE_UNSUPPORTED) return status;
  return error_prefix(error, status,
                      "right-to-left text needs FriBidi; install the package libfribidi0 (fribidi "
                      "outside Debian and Ubuntu)");
}

/* ---- Characters ------------------------------------------------------------------------------ */

typedef struct glyph {
  uint32_t type; /* Of its first letter, or if it has none of its first code point. */
  uint32_t code; /* Its code point, or 0 unless it has exactly one. */
} glyph_t;

static glyph_t glyph_of(const char *text) {
  glyph_t glyph = {TYPE_NEUTRAL};
  size_t bytes;
  for (const char *at = text; (bytes = text_character_bytes(at)); at += bytes) {
    uint32_t code = 0;
    fribidi.decode(CHARSET_UTF8, at, (int)bytes, &code);
    const uint32_t type = fribidi.type_of(code);
    if (at == text || (type & MASK_LETTER && !(glyph.type & MASK_LETTER))) glyph.type = type;
    glyph.code = at == text ? code : 0;
  }
  /* Nothing on a page says how far a control would reach. */
  if (glyph.type & MASK_CONTROL) glyph.type = TYPE_NEUTRAL;
  return glyph;
}

static bool is_rtl_letter(uint32_t type) {
  return type == TYPE_RTL || type == TYPE_ARABIC;
}

/* A base and its combining marks, which move together. Each array has one element for each. */
typedef struct clusters {
  int count;
  /* The position of each cluster's leftmost character; one more element ends the last. */
  int *starts;
  int *bases; /* The position of each cluster's base. */
  uint32_t *types;
  uint32_t *brackets;
  signed char *levels;
  int *order;
} clusters_t;

static int after_marks(const glyph_t *glyphs, int count, int at) {
  while (at < count && glyphs[at].type == TYPE_MARK) at++;
  return at;
}

/* Most models learn from reversed text, and so give a right-to-left letter after its marks. Others
 * give it before them, which shows where marks stand at the right end of a word. */
static bool marks_come_first(const glyph_t *glyphs, int count) {
  for (int at = 1; at < count; at++) {
    if (glyphs[at].type != TYPE_MARK || !is_rtl_letter(glyphs[at - 1].type)) continue;
    at = after_marks(glyphs, count, at);
    if (at == count || !is_rtl_letter(glyphs[at].type)) return false;
  }
  return true;
}

/* Whether the mark at `at`, which is not the first character, belongs to the cluster on its left.
 */
static bool mark_trails(const glyph_t *glyphs, int count, int at, uint32_t left_type,
                        bool marks_first) {
  enum { FIRST_RTL_CODE = 0x590 }; /* Marks below it are those of Latin, Greek and Cyrillic. */
  if (!marks_first || (left_type == TYPE_LTR && glyphs[at].code < FIRST_RTL_CODE)) return true;
  const int next = after_marks(glyphs, count, at);
  return next == count || !is_rtl_letter(glyphs[next].type);
}

static void find_clusters(const glyph_t *glyphs, int count, clusters_t *out) {
  const bool marks_first = marks_come_first(glyphs, count);
  for (int at = 0; at < count; at++) {
    if (at && glyphs[at].type == TYPE_MARK &&
        mark_trails(glyphs, count, at, out->types[out->count - 1], marks_first)) {
      continue;
    }
    out->starts[out->count] = at;
    const int next = after_marks(glyphs, count, at);
    if (next < count && is_rtl_letter(glyphs[next].type)) at = next;
    out->bases[out->count] = at;
    out->brackets[out->count] = fribidi.bracket_of(glyphs[at].code);
    out->types[out->count++] = glyphs[at].type;
  }
  out->starts[out->count] = count;
}

enum { TYPE_UNSETTLED = 0 }; /* Stands for a number with Arabic on its right. */

/* Whether the character at `at` is like the comma of "abc ,12", which was typed after the number.
 * That number then comes before the word, and not after it. */
static bool ends_number(const uint32_t *types, int count, int at) {
  return at && at + 1 < count && types[at] == TYPE_NUMBER_STOP && types[at - 1] & MASK_SPACE &&
         (types[at + 1] == TYPE_NUMBER || types[at + 1] == TYPE_UNSETTLED);
}

/* A number behaves as the letter that is typed before it dictates (rules W2 and W7). FriBidi looks
 * for that letter on the left, which is right only for a left-to-right one. */
static void settle_numbers(uint32_t *types, int count) {
  bool arabic = false; /* Whether the nearest letter on the right is Arabic. */
  /* Whether that letter runs left to right, with no more between than in "1.5 kg". */
  bool joined = false;
  for (int i = count - 1; i >= 0; i--) {
    if (types[i] & MASK_LETTER) {
      arabic = types[i] == TYPE_ARABIC;
      joined = types[i] == TYPE_LTR;
    } else if (types[i] == TYPE_NUMBER) {
      types[i] = joined ? TYPE_LTR : arabic ? TYPE_UNSETTLED : TYPE_NUMBER;
    } else if (joined && types[i] == TYPE_NUMBER_SIGN) {
      types[i] = TYPE_LTR;
    } else {
      joined &= (types[i] & (MASK_SPACE | MASK_NUMBER_PUNCTUATION)) != 0;
    }
  }
  bool in_ltr_run = false;
  for (int i = 0; i < count; i++) {
    if (ends_number(types, count, i)) types[i] = TYPE_RTL;
    if (types[i] & MASK_LETTER) in_ltr_run = types[i] == TYPE_LTR;
    if (types[i] == TYPE_UNSETTLED) types[i] = in_ltr_run ? TYPE_NUMBER : TYPE_ARABIC_NUMBER;
    if (types[i] == TYPE_ARABIC) types[i] = TYPE_RTL;
  }
}

/* Writes one cluster's characters, its base first. It returns false when out of memory. */
static bool write_cluster(const character_t *seen, const glyph_t *glyphs,
                          const clusters_t *clusters, int cluster, arena_t *arena,
                          characters_t *out) {
  const int base = clusters->bases[cluster];
  character_t *first = out->at + out->count;
  for (int at = base; at >= clusters->starts[cluster]; at--) out->at[out->count++] = seen[at];
  for (int at = base + 1; at < clusters->starts[cluster + 1]; at++) {
    out->at[out->count++] = seen[at];
  }
  uint32_t mirrored = 0;
  if (clusters->levels[cluster] % 2 == 0 || !fribidi.mirror(glyphs[base].code, &mirrored)) {
    return true;
  }
  char text[8];
  first->text = arena_text(arena, text, (size_t)fribidi.encode(CHARSET_UTF8, &mirrored, 1, text));
  return first->text != NULL;
}

static bool clusters_init(clusters_t *out, size_t most, arena_t *arena) {
  *out = (clusters_t){
      .starts = arena_zeroed(arena, most + 1, sizeof(int)),
      .bases = arena_zeroed(arena, most, sizeof(int)),
      .types = arena_zeroed(arena, most, sizeof(uint32_t)),
      .brackets = arena_zeroed(arena, most, sizeof(uint32_t)),
      .levels = arena_zeroed(arena, most, 1),
      .order = arena_zeroed(arena, most, sizeof(int)),
  };
  for (size_t i = 0; out->order && i < most; i++) out->order[i] = (int)i;
  return out->starts && out->bases && out->types && out->brackets && out->levels && out->order;
}

/* Puts a line in logical order. Returns false when out of memory. */
static bool reorder(characters_t *line, arena_t *arena, arena_t *scratch) {
  glyph_t *glyphs = arena_zeroed(scratch, line->count, sizeof *glyphs);
  if (!glyphs) return false;
  bool has_rtl = false;
  for (size_t i = 0; i < line->count; i++) {
    glyphs[i] = glyph_of(line->at[i].text);
    has_rtl |= is_rtl_letter(glyphs[i].type) || glyphs[i].type == TYPE_ARABIC_NUMBER;
  }
  /* A line of Latin or of figures reads from the left on any page. */
  if (!has_rtl) return true;

  clusters_t clusters;
  characters_t logical = {arena_zeroed(arena, line->count, sizeof(character_t))};
  if (!logical.at || !clusters_init(&clusters, line->count, scratch)) return false;
  find_clusters(glyphs, (int)line->count, &clusters);
  settle_numbers(clusters.types, clusters.count);
  uint32_t direction = TYPE_RTL;
  bool done = fribidi.find_levels(clusters.types, clusters.brackets, clusters.count, &direction,
                                  clusters.levels) &&
              fribidi.reorder(0, clusters.types, clusters.count, 0, direction, clusters.levels,
                              NULL, clusters.order);
  for (int i = 0; i < clusters.count && done; i++) {
    done = write_cluster(line->at, glyphs, &clusters, clusters.order[i], arena, &logical);
  }
  if (done) *line = logical;
  return done;
}

pipeline_status_t bidi_to_logical(characters_t *line, arena_t *arena, pipeline_error_t *error) {
  arena_t scratch = {0};
  const bool done = !line->count || reorder(line, arena, &scratch);
  arena_clear(&scratch);
  return done ? PIPELINE_OK : error_no_memory(error);
}
