/* From the operands as they were typed to one for each request. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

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

/* Hidden files are left out, among them the ._NAME.jpg that macOS leaves beside each picture. */
static bool matches(const struct dirent *entry, const char *pattern) {
  return fnmatch(pattern, entry->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

static int is_image(const struct dirent *entry) {
  return matches(entry, "*.jpg") || matches(entry, "*.jpeg") || matches(entry, "*.png");
}

static int is_tensor(const struct dirent *entry) {
  return matches(entry, "*.npy");
}

/* A folder that gives nothing stays, so that it gets a line with its error. */
static bool add_folder(operands_t *operands, const char *folder, bool of_images) {
  const size_t before = operands->count;
  const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, of_images ? is_image : is_tensor, versionsort);
  bool added = true;
  for (int i = 0; i < count; i++) {
    char *path = format_text("%s%s%s", folder, slash, entries[i]->d_name);
    if (path && is_folder(path)) {
      free(path);
    } else {
      added &= add(operands, path);
    }
    free(entries[i]);
  }
  free(entries);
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
                ? add_folder(operands, operand, of_images)
                : add(operands, strdup(operand));
  }
  return added;
}

void operands_clear(operands_t *operands) {
  for (size_t i = 0; i < operands->count; i++) free(operands->at[i]);
  free(operands->at);
}
