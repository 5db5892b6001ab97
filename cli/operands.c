/* From the operands as they were typed to a list in which each folder is replaced by its files. */
#include <dirent.h>
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/video/ffmpeg.h"

/* Takes over `operand`, which is NULL if memory ran out. */
static bool add(operands_t *operands, char *operand) {
  if (operand && operands->count == operands->capacity) {
    char **grown = reallocarray(operands->at, 2 * operands->capacity + 16, sizeof *grown);
    if (grown) *operands = (operands_t){grown, operands->count, 2 * operands->capacity + 16};
  }
  if (!operand || operands->count == operands->capacity) {
    free(operand);
    return false;
  }
  operands->at[operands->count++] = operand;
  return true;
}

bool is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool has_extension(const char *name, const char *extensions) {
  char pattern[128];
  snprintf(pattern, sizeof pattern, "*.@(%s)", extensions);
  return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* Opening a GIF decodes nothing, so its signature alone shows whether libvips is there. */
static bool has_libvips(void) {
  static enum { UNKNOWN, PRESENT, ABSENT } state;
  if (state == UNKNOWN) {
    pipeline_document_t *gif = NULL;
    const pipeline_status_t status = pipeline_document_open_bytes("GIF89a", 6, NULL, &gif, NULL);
    state = status == PIPELINE_UNSUPPORTED ? ABSENT : PRESENT;
    pipeline_document_close(gif);
  }
  return state == PRESENT;
}

/* What becomes of an entry of a folder: it is taken, or else left out for one of these reasons. */
typedef enum fate {
  OTHER_KIND,
  NEEDS_LIBVIPS,
  NEEDS_FFMPEG,
  SUBFOLDER,
  SEEN_BEFORE,
  HIDDEN,
  TAKEN
} fate_t;

static const struct {
  const char *one;
  const char *several;
} reasons[TAKEN] = {
    [OTHER_KIND] = {"file of another kind", "files of other kinds"},
    [NEEDS_LIBVIPS] = {"file that needs libvips (install libvips42; see tarn doctor)",
                       "files that need libvips (install libvips42; see tarn doctor)"},
    [NEEDS_FFMPEG] = {"video that needs FFmpeg (install " FFMPEG_PACKAGES "; see tarn doctor)",
                      "videos that need FFmpeg (install " FFMPEG_PACKAGES "; see tarn doctor)"},
    [SUBFOLDER] = {"subfolder (-r reads it)", "subfolders (-r reads them)"},
    [SEEN_BEFORE] = {"folder that was already read by another name",
                     "folders that were already read by other names"},
    [HIDDEN] = {"hidden file or folder", "hidden files or folders"},
};

typedef struct walk {
  operands_t *operands;
  bool of_images;
  const options_t *options;
  void *seen; /* A tree of the struct stat of each folder, so that links lead to none twice. */
  size_t left_out[TAKEN];
} walk_t;

/* Hidden files include the ._NAME.jpg that macOS leaves beside each picture. */
static fate_t fate_of(const walk_t *walk, const char *name, const char *path) {
  if (*name == '.') return HIDDEN;
  if (is_folder(path)) return SUBFOLDER;
  if (!walk->of_images) return has_extension(name, "npy") ? TAKEN : OTHER_KIND;
  if (has_extension(name, "jpg|jpeg|png|bmp")) return TAKEN;
  if (walk->options->takes_video && has_extension(name, VIDEO_EXTENSIONS)) {
    /* TypeScript has these extensions too. */
    if (has_extension(name, "ts|mts") && !container_of_file(path).demuxer) return OTHER_KIND;
    return ffmpeg_open(NULL) == PIPELINE_OK ? TAKEN : NEEDS_FFMPEG;
  }
  if (!has_extension(name, "tif|tiff|webp|gif|heic|heif|avif|pdf")) return OTHER_KIND;
  return has_libvips() ? TAKEN : NEEDS_LIBVIPS;
}

static int compare_folders(const void *left, const void *right) {
  const struct stat *a = left;
  const struct stat *b = right;
  if (a->st_dev != b->st_dev) return a->st_dev < b->st_dev ? -1 : 1;
  return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

/* False when out of memory. */
static bool note_folder(walk_t *walk, const char *folder, bool *is_new) {
  struct stat *facts = calloc(1, sizeof *facts);
  if (facts) stat(folder, facts);
  struct stat **found = facts ? tsearch(facts, &walk->seen, compare_folders) : NULL;
  *is_new = found && *found == facts;
  if (!*is_new) free(facts);
  return found != NULL;
}

static int is_named(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* A subfolder's files come where its name sorts. One that cannot be listed becomes an operand, so
 * that it gets a line with its error. False when out of memory. */
static bool walk_folder(walk_t *walk, const char *folder) {
  bool is_new = false;
  if (!note_folder(walk, folder, &is_new)) return false;
  if (!is_new) {
    walk->left_out[SEEN_BEFORE]++;
    return true;
  }
  const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, is_named, versionsort);
  bool added = count >= 0 || add(walk->operands, strdup(folder));
  for (int i = 0; i < count; i++) {
    char *path = format_text("%s%s%s", folder, slash, entries[i]->d_name);
    const fate_t fate = path ? fate_of(walk, entries[i]->d_name, path) : TAKEN;
    if (fate == TAKEN) {
      added &= add(walk->operands, path ? strdup(path) : NULL);
    } else if (fate == SUBFOLDER && walk->options->recursive) {
      added &= walk_folder(walk, path);
    } else {
      walk->left_out[fate]++;
    }
    free(path);
    free(entries[i]);
  }
  free(entries);
  return added;
}

static void report_left_out(const walk_t *walk, const char *folder) {
  char list[512] = "";
  for (size_t i = 0; i < TAKEN; i++) {
    const size_t count = walk->left_out[i];
    const size_t used = strlen(list);
    if (!count) continue;
    snprintf(list + used, sizeof list - used, "%s%zu %s", used ? ", " : "", count,
             count == 1 ? reasons[i].one : reasons[i].several);
  }
  if (*list) complain("%s: left out %s", folder, list);
}

/* A folder that gives nothing stays, so that it gets a line with its error. */
static bool add_folder(operands_t *operands, const char *folder, bool of_images,
                       const options_t *options) {
  const size_t before = operands->count;
  walk_t walk = {operands, of_images, options};
  const bool added = walk_folder(&walk, folder);
  tdestroy(walk.seen, free);
  report_left_out(&walk, folder);
  return added && (operands->count > before || add(operands, strdup(folder)));
}

bool operands_expand(operands_t *operands, const options_t *options,
                     const pipeline_value_t *declared) {
  const bool takes_folders = pipeline_result_count(declared) == 1;
  const bool of_images =
      takes_folders && strcmp(text_at(child_of(declared, 0), "type"), "image") == 0;
  bool added = true;
  for (size_t i = 0; i < options->input_count && added; i++) {
    const char *operand = options->inputs[i];
    added = takes_folders && !is_standard_input(operand) && is_folder(operand)
                ? add_folder(operands, operand, of_images, options)
                : add(operands, strdup(operand));
  }
  return added;
}

void operands_clear(operands_t *operands) {
  for (size_t i = 0; i < operands->count; i++) free(operands->at[i]);
  free(operands->at);
}
