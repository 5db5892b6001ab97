/* The labels or the alphabet of a starting config. */
#include <string.h>

#include "base/text.h"
#include "cli/init/draft.h"

enum { LINE_ROOM = 90 };

typedef struct stated {
  const char *key;
  int64_t count; /* 0 if the metadata has no list. */
  json_t *json;  /* The list, if it is in JSON, which a step cannot read for itself. */
} stated_t;

/* JSON has a list of texts, or an object whose keys are their numbers. */
static const char *json_entry(const json_t *list, int64_t index) {
  char key[24];
  snprintf(key, sizeof key, "%ld", index);
  return json_string_value(json_is_array(list) ? json_array_get(list, index)
                                               : json_object_get(list, key));
}

static int64_t count_lines(const char *text) {
  int64_t count = 0;
  while (text[strspn(text, "\r\n")]) {
    count++;
    text += strcspn(text, "\n");
    text += *text == '\n';
  }
  return count;
}

/* The caller releases its `json`. */
static stated_t find_stated(const draft_t *draft) {
  static const char *const keys[] = {"names",    "labels",    "classes",  "class_names",
                                     "id2label", "character", "alphabet", NULL};
  stated_t stated = {0};
  for (size_t i = 0; draft->uses_metadata && keys[i] && !stated.count; i++) {
    const char *text = model_metadata(draft->model, keys[i]);
    json_decref(stated.json);
    stated = (stated_t){keys[i], .json = json_loads(text, 0, NULL)};
    while (json_entry(stated.json, stated.count)) stated.count++;
    if (stated.json) continue;
    stated.count = (int64_t)text_numbered_entries(text);
    if (!stated.count) stated.count = count_lines(text);
  }
  return stated;
}

int64_t stated_class_count(const draft_t *draft) {
  const stated_t stated = find_stated(draft);
  json_decref(stated.json);
  return stated.count;
}

/* Writes the entries of `json`, or without it numbers, which are in angle brackets if `marks`. */
static void say_list(const draft_t *draft, const json_t *json, int64_t count, bool marks) {
  say(draft, "[");
  int column = count > 12 ? LINE_ROOM : 0;
  for (int64_t i = 0; i < count; i++) {
    char number[24];
    snprintf(number, sizeof number, marks ? "<%ld>" : "%ld", i + marks);
    say(draft, "%s%s", i ? "," : "", column >= LINE_ROOM ? "\n      " : i ? " " : "");
    if (column >= LINE_ROOM) column = 6;
    column += 2 + say_text(draft, "", json ? json_entry(json, i) : number);
  }
  say(draft, "]}\n");
}

static void say_stated(const draft_t *draft, const char *setting, const stated_t *stated) {
  say(draft, ", %s: ", setting);
  if (stated->json) {
    say_list(draft, stated->json, stated->count, false);
  } else {
    say(draft, "{metadata: %s}}\n", stated->key);
  }
}

void end_with_labels(const draft_t *draft, int64_t count) {
  const stated_t stated = find_stated(draft);
  if (stated.count == count) {
    say_stated(draft, "labels", &stated);
  } else {
    say(draft,
        ",\n    # GUESS: numbers stand for the classes. List their names, or give {file: "
        "labels.txt}.\n");
    if (count == 80 || count == 91) {
      say(draft, "    # If they are COCO's, the list is in Tarn's configs/%s.yaml.\n",
          count == 80 ? "yolox" : "detr");
    }
    say(draft, "    labels: ");
    say_list(draft, NULL, count, false);
  }
  json_decref(stated.json);
}

/* An alphabet may leave out the blank, and the space. */
void end_with_alphabet(const draft_t *draft, int64_t count) {
  const stated_t stated = find_stated(draft);
  if (stated.count && stated.count <= count && stated.count >= count - 2) {
    say_stated(draft, "alphabet", &stated);
  } else {
    say(draft,
        ",\n    # GUESS: numbers stand for the characters. List them, or give {file: "
        "alphabet.txt}.\n");
    say(draft, "    alphabet: ");
    say_list(draft, NULL, count - 1, true);
  }
  json_decref(stated.json);
}
