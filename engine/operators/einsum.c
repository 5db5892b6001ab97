/* Einsum, as a matrix product of each operand in turn with what the earlier ones gave. */
#include "engine/operators/operators.h"

/* A label is an upper-case letter, a lower-case one, or one of the axes of the ellipsis, which are
 * aligned at the last. */
enum { LETTERS = 52, LABELS = LETTERS + MAX_RANK };
typedef uint64_t label_set_t;

typedef struct term {
  tensor_t tensor;
  int labels[MAX_RANK];
} term_t;

static label_set_t bit_of(int label) {
  return (label_set_t)1 << label;
}

static label_set_t labels_of(const term_t *term) {
  label_set_t set = 0;
  for (int axis = 0; axis < term->tensor.shape.rank; axis++) set |= bit_of(term->labels[axis]);
  return set;
}

static int letter_label(char letter) {
  if (letter >= 'A' && letter <= 'Z') return letter - 'A';
  return letter >= 'a' && letter <= 'z' ? letter - 'a' + LETTERS / 2 : -1;
}

static int count_letters(const char *text) {
  int count = 0;
  for (; *text && *text != ',' && *text != '-'; text++) count += letter_label(*text) >= 0;
  return count;
}

/* Reads one operand's labels, and moves past them. An ellipsis stands for `unnamed` axes. Returns
 * how many there are, or -1 if they are malformed or too many. */
static int read_labels(const char **text, int unnamed, int *labels) {
  int count = 0;
  for (; **text && **text != ',' && **text != '-'; ++*text) {
    const bool dots = strncmp(*text, "...", 3) == 0;
    if (**text == ' ') continue;
    if (dots ? unnamed < 0 || count + unnamed > MAX_RANK
             : letter_label(**text) < 0 || count == MAX_RANK) {
      return -1;
    }
    if (!dots) labels[count++] = letter_label(**text);
    for (; dots && unnamed > 0; unnamed--) labels[count++] = LABELS - unnamed;
    if (dots) *text += 2;
  }
  return count;
}

static void drop_axis(term_t *term, int axis) {
  term->tensor = tensor_remove_axis(term->tensor, axis);
  memmove(term->labels + axis, term->labels + axis + 1, (MAX_RANK - 1 - axis) * sizeof(int));
}

typedef struct equation {
  term_t *terms;
  size_t count;
  int32_t extents[LABELS]; /* Of the labels in `used`. */
  label_set_t used;
  label_set_t repeated;
  term_t result; /* Only its rank and its labels are set. */
} equation_t;

static bool note_extents(equation_t *equation, const term_t *term) {
  for (int axis = 0; axis < term->tensor.shape.rank; axis++) {
    const int label = term->labels[axis];
    const int32_t own = term->tensor.shape.dims[axis];
    int32_t *extent = &equation->extents[label];
    if (!(equation->used & bit_of(label)) || *extent == 1) *extent = own;
    if (own != 1 && own != *extent) return false;
    equation->repeated |= equation->used & bit_of(label);
    equation->used |= bit_of(label);
  }
  return true;
}

/* With no arrow, the result has the ellipsis and then the letters that occur once, in order. */
static bool read_result(equation_t *equation, const char *text) {
  const int unnamed = __builtin_popcountll(equation->used >> LETTERS);
  char implied[sizeof "->..." + LETTERS] = "->...";
  for (int label = 0; label < LETTERS; label++) {
    if (!(equation->used & ~equation->repeated & bit_of(label))) continue;
    implied[strlen(implied)] =
        (char)(label < LETTERS / 2 ? 'A' + label : 'a' + label - LETTERS / 2);
  }
  if (!*text) text = implied;
  if (strncmp(text, "->", 2) != 0) return false;
  text += 2;
  const int rank = read_labels(&text, unnamed, equation->result.labels);
  if (rank < 0 || *text) return false;
  equation->result.tensor.shape.rank = rank;
  const label_set_t labels = labels_of(&equation->result);
  return __builtin_popcountll(labels) == rank && !(labels & ~equation->used);
}

static bool read_equation(equation_t *equation, const char *text, const tensor_t *in) {
  for (size_t i = 0; i < equation->count; i++) {
    term_t *term = &equation->terms[i];
    const int rank = in[i].shape.rank;
    term->tensor = in[i];
    if ((i && *text++ != ',') ||
        read_labels(&text, rank - count_letters(text), term->labels) != rank ||
        !note_extents(equation, term)) {
      return false;
    }
  }
  return read_result(equation, text);
}

/* Drops the axes that broadcast, and takes the diagonal of those that share a label. */
static void simplify(const equation_t *equation, term_t *term) {
  for (int axis = term->tensor.shape.rank - 1; axis >= 0; axis--) {
    if (term->tensor.shape.dims[axis] != equation->extents[term->labels[axis]]) {
      drop_axis(term, axis);
    }
  }
  for (int axis = term->tensor.shape.rank - 1; axis > 0; axis--) {
    int first = 0;
    while (term->labels[first] != term->labels[axis]) first++;
    if (first == axis) continue;
    if (term->tensor.shape.dims[axis] > 1) {
      term->tensor.strides[first] += term->tensor.strides[axis];
    }
    drop_axis(term, axis);
  }
}

static term_t summed_to(builder_t *builder, term_t term, label_set_t kept) {
  unsigned axes = 0;
  for (int axis = 0; axis < term.tensor.shape.rank; axis++) {
    axes |= (unsigned)!(kept & bit_of(term.labels[axis])) << axis;
  }
  if (axes) term.tensor = reduce_axes(builder, term.tensor, axes, REDUCTION_SUM, true);
  for (int axis = term.tensor.shape.rank - 1; axis >= 0; axis--) {
    if (!(kept & bit_of(term.labels[axis]))) drop_axis(&term, axis);
  }
  return term;
}

static int axis_of(const term_t *term, int label) {
  int axis = 0;
  while (term->labels[axis] != label) axis++;
  return axis;
}

/* The term with three axes, each made of one group of its labels. */
static tensor_t grouped(builder_t *builder, const term_t *term, const label_set_t groups[3]) {
  int order[MAX_RANK] = {0};
  int64_t dims[] = {1, 1, 1};
  for (int i = 0, next = 0; i < 3 * LABELS; i++) {
    if (!(groups[i / LABELS] & bit_of(i % LABELS))) continue;
    order[next] = axis_of(term, i % LABELS);
    dims[i / LABELS] =
        saturating_multiply(dims[i / LABELS], term->tensor.shape.dims[order[next++]]);
  }
  const shape_t shape = builder_shape(builder, (ints_t){3, dims});
  return builder_reshape(builder, tensor_permute(term->tensor, order), &shape);
}

static term_t contracted(builder_t *builder, const equation_t *equation, term_t a, term_t b,
                         label_set_t needed) {
  a = summed_to(builder, a, needed | labels_of(&b));
  b = summed_to(builder, b, needed | labels_of(&a));
  const label_set_t both = labels_of(&a) & labels_of(&b);
  const label_set_t groups[] = {both & needed, labels_of(&a) & ~both, labels_of(&b) & ~both};
  int64_t dims[2 * MAX_RANK];
  size_t rank = 0;
  term_t product = {0};
  for (int i = 0; i < 3 * LABELS; i++) {
    if (!(groups[i / LABELS] & bit_of(i % LABELS))) continue;
    product.labels[rank % MAX_RANK] = i % LABELS;
    dims[rank++] = equation->extents[i % LABELS];
  }
  const shape_t shape = builder_shape(builder, (ints_t){rank, dims});
  const tensor_t left = grouped(builder, &a, (label_set_t[]){groups[0], groups[1], both & ~needed});
  const tensor_t right =
      grouped(builder, &b, (label_set_t[]){groups[0], both & ~needed, groups[2]});
  product.tensor = builder_reshape(builder, multiply_matrices(builder, left, right), &shape);
  return product;
}

void lower_einsum(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const char *text = node_text(node, "equation", "");
  const size_t count = node->input_count;
  equation_t equation = {arena_zeroed(&builder->arena, count, sizeof(term_t)), count};
  label_set_t *needed = arena_zeroed(&builder->arena, count, sizeof *needed); /* After each term. */
  if (!builder_have_memory(builder, equation.terms && needed)) return;
  if (!read_equation(&equation, text, in)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its equation '%.60s' does not fit its inputs", text);
  }
  if (!builder_expect_same_type(builder, in, count)) return;
  needed[count - 1] = labels_of(&equation.result);
  for (size_t i = count; i-- > 0;) {
    simplify(&equation, &equation.terms[i]);
    if (i) needed[i - 1] = needed[i] | labels_of(&equation.terms[i]);
  }
  term_t term = summed_to(builder, equation.terms[0], needed[0]);
  for (size_t i = 1; i < count && !builder->status; i++) {
    term = contracted(builder, &equation, term, equation.terms[i], needed[i]);
  }
  if (builder->status) return;
  int order[MAX_RANK] = {0};
  for (int axis = 0; axis < term.tensor.shape.rank; axis++) {
    order[axis] = axis_of(&term, equation.result.labels[axis]);
  }
  *out = tensor_permute(term.tensor, order);
}
