#include "cli/init/draft.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

void say(const draft_t *draft, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(draft->file, format, arguments);
  va_end(arguments);
}

void guess(const draft_t *draft, const char *format, ...) {
  enum { ROOM = 96 };
  char text[512] = "GUESS: ";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
  va_end(arguments);
  for (const char *line = text; *line; line += strspn(line, " ")) {
    const char *space = strlen(line) > ROOM ? memrchr(line, ' ', ROOM + 1) : NULL;
    const int length = (int)(space ? (size_t)(space - line) : strlen(line));
    say(draft, "  # %.*s\n", length, line);
    line += length;
  }
}

/* ---- Scalars --------------------------------------------------------------------------------- */

static bool needs_quotes(const char *text) {
  const char *at = text;
  while (isalnum((unsigned char)*at) || (*at && strchr(at == text ? "_/" : "_/.-", *at))) at++;
  return *at || !*text || strcasecmp(text, "null") == 0;
}

/* The code of the character that starts `text` if YAML would refuse it or take it for a line break,
 * and otherwise 0. Its length is put in `*bytes`. */
static unsigned unprintable(const uint8_t *text, int *bytes) {
  *bytes = 1;
  if (*text < ' ' || *text == 0x7f) return *text;
  if (*text == 0xc2 && text[1] && text[1] < 0xa0) {
    *bytes = 2;
    return text[1];
  }
  if ((*text & 0xf0) != 0xe0 || !text[1] || !text[2]) return 0;
  const unsigned code = (text[0] & 0xfu) << 12 | (text[1] & 0x3fu) << 6 | (text[2] & 0x3fu);
  if (code != 0x2028 && code != 0x2029 && code != 0xfeff && code < 0xfffe) return 0;
  *bytes = 3;
  return code;
}

int say_text(const draft_t *draft, const char *prefix, const char *text) {
  if (!needs_quotes(text)) return fprintf(draft->file, "%s%s", prefix, text);
  int length = fprintf(draft->file, "\"%s", prefix);
  for (int bytes = 0; *text; text += bytes) {
    const unsigned code = unprintable((const uint8_t *)text, &bytes);
    length += code ? fprintf(draft->file, "\\u%04X", code)
                   : fprintf(draft->file, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
  }
  return length + fprintf(draft->file, "\"");
}

void say_key(const draft_t *draft, const char *key) {
  /* YAML wants a question mark before a key of over 1024 characters, and a byte may become six. */
  if (strlen(key) > 160) say(draft, "? ");
  say_text(draft, "", key);
  say(draft, ": ");
}

void say_output(const draft_t *draft, const port_t *output) {
  if (draft->model->output_count == 1) {
    say(draft, "heads");
  } else {
    say_text(draft, "heads.", output->name);
  }
}

/* ---- Sections -------------------------------------------------------------------------------- */

void say_heading(const draft_t *draft, const char *kind) {
  say(draft,
      "# A starting config from `tarn init`, which took the model for %s.\n"
      "# Check each guess against the code that the model came with: a wrong one may give no "
      "error.\n"
      "version: 1\n\ninputs:\n",
      kind);
}

void say_models(const draft_t *draft) {
  say(draft, "\nmodels:\n  network: ");
  say_text(draft, "", draft->model->path);
  say(draft, "\n\nsteps:\n");
}

static void say_size(const draft_t *draft, const preparation_t *preparation) {
  const image_port_t *image = &draft->model->image;
  const bool has_free_width = image->fixed_width == FREE;
  if (has_free_width && image->fixed_height == FREE && preparation->free_size) {
    say(draft, "%s", preparation->free_size);
  } else if (has_free_width && preparation->free_width) {
    say(draft, "height: %ld, %s", image->height, preparation->free_width);
  } else {
    const int64_t usual = image->is_size_arbitrary ? preparation->usual_side : 0;
    say(draft, "height: %ld, width: %ld", usual ? usual : image->height,
        usual ? usual : image->width);
    if (preparation->fit) say(draft, ",\n             %s", preparation->fit);
  }
}

static void say_to_tensor(const draft_t *draft, const preparation_t *preparation) {
  const image_port_t *image = &draft->model->image;
  const bool has_free_side = image->fixed_height == FREE || image->fixed_width == FREE;
  guess(draft,
        "%sthe fit, the order of the channels and the scale of the values are those usual for %s.",
        has_free_side ? "the size, which the model leaves free, " : "", preparation->family);
  say(draft, "  image_in: {op: to_tensor, from: image, ");
  say_size(draft, preparation);
  say(draft, ",\n             channels: %s",
      image->is_gray        ? "gray"
      : preparation->is_bgr ? "bgr"
                            : "rgb");
  if (image->channels_last) say(draft, ", layout: nhwc");
  const char *levels = preparation->levels;
  if (!levels || (image->is_gray && strchr(levels, '['))) levels = "range: 1";
  say(draft, ", %s}\n", is_float(image->port) ? levels : "type: uint8");
}

static void say_companion(const draft_t *draft, const port_t *input) {
  guess(draft, "what this input takes, by its name.");
  say(draft, "  %s: {op: make_tensor, from: image_in, values: %s", input->name,
      companion_values(input));
  if (input->rank == 3 && input->dims[1] != FREE && input->dims[2] != FREE) {
    say(draft, ", shape: [1, %ld, %ld]", input->dims[1], input->dims[2]);
  } else if (input->rank == 3) {
    say(draft, ", shape: [1, height, width]");
  }
  say(draft, "}\n");
}

void say_image_model(const draft_t *draft, const char *kind, const preparation_t *preparation) {
  const model_t *model = draft->model;
  const port_t *end = model->inputs + model->input_count;
  say_heading(draft, kind);
  say(draft, "  image: image\n");
  say_models(draft);
  say_to_tensor(draft, preparation);
  if (model->input_count == 1) {
    say(draft, "  heads: {model: network, from: image_in}\n");
    return;
  }
  for (const port_t *input = model->inputs; input < end; input++) {
    if (input != model->image.port) say_companion(draft, input);
  }
  say(draft, "  heads: {model: network, from: {");
  for (const port_t *input = model->inputs; input < end; input++) {
    say_key(draft, input->name);
    say(draft, "%s%s", input == model->image.port ? "image_in" : input->name,
        input + 1 < end ? ", " : "}}\n");
  }
}
