/* Sorts a set's items into the regions that hold them. It makes a set of regions in reading order,
 * and within each a set of its items. Items that no region holds get regions of their own, so every
 * item with an outline is in exactly one. */
#include <stdlib.h>

#include "pipeline/definition/text_lines.h"
#include "pipeline/reading/page_frame.h"
#include "pipeline/steps/box_index.h"
#include "pipeline/steps/step.h"

/* The items' values, and then the regions', which `prepare` connects. */
enum { IN_QUAD, IN_IMAGE, IN_TEXT, IN_SCORE, IN_REGION, IN_REGION_LABEL, IN_REGION_SCORE, INPUTS };
/* A region's outputs. An item's are the first inputs, in their order, and then its row. */
enum { OUT_QUAD, OUT_LABEL, OUT_SCORE, REGION_OUTPUTS };
enum { OUT_ITEM_ROW = IN_REGION };

typedef struct settings {
  reading_rules_t rules;
  const tree_t *regions;
  double min_share;
  bool whole_rows;
  const char *outside;
  const tree_t *keep_empty;
  const tree_t *across;
} settings_t;

typedef struct region {
  cell_t outputs[REGION_OUTPUTS];
  /* The region's quad before it grew. `bounds` and `area` are of this quad. */
  quadrangle_t given;
  box_t bounds;
  double area;
  /* Whether it holds enough of some item, even if a smaller region took that item. */
  bool covers_items;
  size_t item_count;
  size_t first; /* The positions, in reading order, of the region's first and last items. */
  size_t last;
  double place; /* The key by which the regions are sorted. */
} region_t;

typedef struct link {
  size_t next; /* The position of its region's next line. */
  size_t row;
} link_t;

typedef struct sorting {
  const step_call_t *call;
  text_line_t *lines;
  size_t line_count;
  link_t *links;     /* One for each line. */
  region_t *regions; /* Those that were given, then room for one for each line. */
  size_t given_count;
  size_t region_count;
  point_t direction;
  box_index_t given; /* The bounds of the regions that were given. */
  box_index_t tops;  /* The top edges of the lines, along `direction`, if any region is empty. */
} sorting_t;

static pipeline_status_t connect_regions(loader_t *loader, step_t *step) {
  static const step_port_t ports[] = {
      {"quad", KIND_QUAD}, {"label", KIND_TEXT}, {"score", KIND_NUMBER}};
  const tree_t *name = ((const settings_t *)step->settings)->regions;
  source_t source;
  const pipeline_status_t status = loader_find_source(loader, name, "'regions'", &source);
  if (status != PIPELINE_OK) return status;
  for (size_t i = 0; i < COUNT_OF(ports); i++) {
    slot_t *slot = source_port(&source, ports[i].name);
    const bool fits =
        slot && slot->kind == ports[i].kind && scope_within(source.scope, slot->scope);
    step->inputs[IN_REGION + i] = fits ? slot : NULL;
  }
  step->input_count = INPUTS;
  step->also_reads = source.scope;
  if (!source.scope->parent || !step->inputs[IN_REGION]) {
    return tree_error(name, loader->error, "'%s' is not a set of items with a 'quad'", name->text);
  }
  if (scope_within(step->scope, scope_owner(source.scope))) return PIPELINE_OK;
  return tree_error(
      name, loader->error,
      "there is a set '%s' for each item of '%s', but step '%s' does not run for each", name->text,
      scope_owner(source.scope)->name, step->name);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  if (!step->inputs[IN_QUAD] && !step->inputs[IN_IMAGE]) {
    return tree_error(tree_get(tree, "from"), loader->error,
                      "step '%s' needs each item's 'quad' or 'image'; name one in its 'from'",
                      step->name);
  }
  pipeline_status_t status = connect_regions(loader, step);
  const tree_t *labels = ((const settings_t *)step->settings)->keep_empty;
  const step_rule_t rule = {
      !step->inputs[IN_REGION_LABEL], {"keep_empty"}, "to regions with a label"};
  if (!status) status = step_check_rules(tree, &rule, 1, loader->error);
  return status || !labels ? status
                           : check_texts(labels, step->inputs[IN_REGION_LABEL], loader->error);
}

static void read_regions(sorting_t *sorting, item_range_t given) {
  const step_t *step = sorting->call->step;
  for (size_t item = given.first; item < given.end; item++) {
    region_t region = {0};
    for (size_t i = 0; i < REGION_OUTPUTS; i++) {
      const slot_t *slot = step->inputs[IN_REGION + i];
      if (!slot) continue;
      region.outputs[i] = *request_cell(sorting->call->request, slot, step->also_reads, item);
    }
    if (!region.outputs[OUT_QUAD].kind) continue;
    region.given = region.outputs[OUT_QUAD].quad;
    region.bounds = quad_bounds(&region.given);
    region.area = quad_area(&region.given);
    const box_summary_t box = box_summary_of(region.bounds, region.area, 0);
    box_index_add(&sorting->given, &box, sorting->region_count);
    sorting->regions[sorting->region_count++] = region;
  }
  sorting->given_count = sorting->region_count;
}

static void read_lines(sorting_t *sorting) {
  const step_call_t *call = sorting->call;
  const size_t port = call->step->inputs[IN_IMAGE] ? IN_IMAGE : IN_QUAD;
  for (size_t member = call->members.first; member < call->members.end; member++) {
    const cell_t *outline = step_member_input(call, port, member);
    if (!outline->kind) continue;
    sorting->lines[sorting->line_count++] =
        text_line_of(outline, step_member_input(call, IN_TEXT, member), member);
  }
}

typedef struct holder_search {
  region_t *regions;
  const quadrangle_t *quad;
  box_t bounds;
  double least_shared;
  region_t *holder;
} holder_search_t;

static bool may_hold(void *context, const box_summary_t *group) {
  return box_has_area(box_intersection(((holder_search_t *)context)->bounds, group->bounds));
}

static bool try_holder(void *context, size_t item) {
  holder_search_t *search = context;
  region_t *region = &search->regions[item];
  const region_t *best = search->holder;
  if (quad_shared_area(search->quad, &region->given) < search->least_shared) return false;
  region->covers_items = true;
  if (!best || region->area < best->area || (region->area == best->area && region < best)) {
    search->holder = region;
  }
  return false;
}

/* The smallest of the given regions that hold enough of the line, so that a caption wins over the
 * figure around it; or NULL. A tie goes to the first. */
static region_t *holder_of(sorting_t *sorting, const text_line_t *line) {
  const double share = ((const settings_t *)sorting->call->settings)->min_share;
  holder_search_t search = {sorting->regions, &line->quad, quad_bounds(&line->quad),
                            share * quad_area(&line->quad) * (1 - 1e-9)};
  box_index_search(&sorting->given, &(box_search_t){may_hold, try_holder, &search});
  return search.holder;
}

/* Whether a line goes on from the one before it, in its row or in the next. */
static bool follows_closely(const text_line_t *line) {
  const double double_spacing = 2.3; /* In heights of a line. */
  const double drop = line->placed.y - line[-1].placed.y;
  return !line->starts_row ||
         (drop > 0 && drop < double_spacing * fmax(line->placed.height, line[-1].placed.height));
}

/* For a line that no given region holds: the region of the line before, or a new one. */
static region_t *region_outside(sorting_t *sorting, size_t position) {
  const text_line_t *line = &sorting->lines[position];
  region_t *region = sorting->regions + sorting->region_count;
  if (sorting->region_count > sorting->given_count && region[-1].last + 1 == position &&
      follows_closely(line)) {
    return region - 1;
  }
  const char *label = ((const settings_t *)sorting->call->settings)->outside;
  *region = (region_t){{{KIND_QUAD, .quad = line->quad}, text_cell(label)}};
  sorting->region_count++;
  return region;
}

static void add_line(sorting_t *sorting, region_t *region, size_t position, size_t row) {
  if (region->item_count++) {
    sorting->links[region->last].next = position;
  } else {
    region->first = position;
    region->place = (double)position;
  }
  region->last = position;
  sorting->links[position].row = row;
}

/* Lines from `first` up to `end` go together, to the first region that holds one of them. It grows
 * round those that it does not hold. */
static pipeline_status_t deal_out(sorting_t *sorting, size_t first, size_t end, size_t row,
                                  pipeline_error_t *error) {
  region_t *region = NULL;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t position = first; position < end && !region && !status; position++) {
    status = step_check_at(sorting->call, position, error);
    region = holder_of(sorting, &sorting->lines[position]);
  }
  if (!region) region = region_outside(sorting, first);
  quadrangle_t *quad = &region->outputs[OUT_QUAD].quad;
  for (size_t position = first; position < end && !status; position++) {
    status = step_check_at(sorting->call, position, error);
    if (holder_of(sorting, &sorting->lines[position]) != region) {
      *quad = quad_around(quad, &sorting->lines[position].quad, sorting->direction);
    }
    add_line(sorting, region, position, row);
  }
  return status;
}

static pipeline_status_t deal_out_lines(sorting_t *sorting, pipeline_error_t *error) {
  const bool whole_rows = ((const settings_t *)sorting->call->settings)->whole_rows;
  size_t row = 0;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0, end = 1; first < sorting->line_count && !status; first = end++) {
    row += first > 0 && sorting->lines[first].starts_row;
    while (whole_rows && end < sorting->line_count && !sorting->lines[end].starts_row) end++;
    status = deal_out(sorting, first, end, row, error);
  }
  return status;
}

static box_t top_edge(const sorting_t *sorting, size_t position) {
  const box_t line = quad_bounds_along(&sorting->lines[position].quad, sorting->direction);
  return (box_t){line.left, line.top, line.right, line.top};
}

typedef struct caption_search {
  const sorting_t *sorting;
  box_t region;
  double nearest; /* The top of the best line so far. */
  double place;
} caption_search_t;

static bool may_be_nearer(void *context, const box_summary_t *group) {
  const caption_search_t *search = context;
  return group->bounds.bottom >= search->region.top && group->bounds.top <= search->nearest &&
         group->bounds.right >= search->region.left && group->bounds.left <= search->region.right;
}

static bool try_caption(void *context, size_t position) {
  caption_search_t *search = context;
  const double top = top_edge(search->sorting, position).top;
  const double place = (double)position - 0.5;
  if (top < search->nearest || place < search->place) search->place = place;
  search->nearest = top;
  return false;
}

/* A region with no items, such as a picture, comes just before the nearest line under it, which is
 * usually its caption. With no such line it comes last. */
static double place_of_empty(sorting_t *sorting, const region_t *region) {
  while (sorting->tops.count < sorting->line_count) {
    const box_summary_t edge = box_summary_of(top_edge(sorting, sorting->tops.count), 0, 0);
    box_index_add(&sorting->tops, &edge, sorting->tops.count);
  }
  caption_search_t search = {sorting, quad_bounds_along(&region->given, sorting->direction),
                             INFINITY, (double)sorting->line_count};
  box_index_search(&sorting->tops, &(box_search_t){may_be_nearer, try_caption, &search});
  return search.place;
}

static int by_place_then_from_top(const void *left, const void *right) {
  const region_t *a = left;
  const region_t *b = right;
  if (a->place != b->place) return a->place < b->place ? -1 : 1;
  if (a->bounds.top != b->bounds.top) return a->bounds.top < b->bounds.top ? -1 : 1;
  return (a->bounds.left > b->bounds.left) - (a->bounds.left < b->bounds.left);
}

static bool is_kept(const settings_t *settings, const region_t *region) {
  if (region->item_count || region->covers_items) return region->item_count;
  return !settings->keep_empty ||
         label_is_listed(settings->keep_empty, &region->outputs[OUT_LABEL]);
}

static pipeline_status_t add_region(const sorting_t *sorting, const region_t *region,
                                    pipeline_error_t *error) {
  const step_call_t *call = sorting->call;
  const scope_t *items = call->step->makes;
  const size_t index = call->request->sets[items->parent->index].count;
  cell_t *out = NULL;
  pipeline_status_t status =
      request_add_item(call->request, items->parent, call->item, &out, error);
  if (status == PIPELINE_OK) memcpy(out, region->outputs, sizeof region->outputs);
  size_t position = region->first;
  for (size_t i = 0; i < region->item_count && !status; i++) {
    status = request_add_item(call->request, items, index, &out, error);
    for (size_t port = 0; port < IN_REGION && !status; port++) {
      out[port] = *step_member_input(call, port, sorting->lines[position].item);
    }
    if (!status) out[OUT_ITEM_ROW] = number_cell((double)sorting->links[position].row);
    position = sorting->links[position].next;
  }
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  request_t *request = call->request;
  const step_t *step = call->step;
  const scope_t *owner = scope_owner(step->also_reads);
  const item_range_t given = request_items_within(
      request, step->also_reads, owner, request_ancestor(request, step->scope, call->item, owner));
  const size_t members = call->members.end - call->members.first;
  sorting_t sorting = {call, arena_zeroed(&request->arena, members, sizeof(text_line_t)),
                       .links = arena_zeroed(&request->arena, members, sizeof(link_t)),
                       .regions = arena_zeroed(&request->arena, given.end - given.first + members,
                                               sizeof(region_t))};
  if (!sorting.lines || !sorting.links || !sorting.regions ||
      !box_index_init(&sorting.given, given.end - given.first, &request->arena) ||
      !box_index_init(&sorting.tops, members, &request->arena)) {
    return error_no_memory(error);
  }
  read_regions(&sorting, given);
  read_lines(&sorting);
  const reading_rules_t rules = ((const settings_t *)call->settings)->rules;
  if (!sort_in_reading_order(sorting.lines, sorting.line_count, rules)) {
    return error_no_memory(error);
  }
  sorting.direction = text_direction(sorting.lines, sorting.line_count);
  pipeline_status_t status = deal_out_lines(&sorting, error);
  region_t *end = sorting.regions + sorting.region_count;
  for (region_t *region = sorting.regions; region < end && !status; region++) {
    status = step_check_at(call, region - sorting.regions, error);
    if (!region->item_count) region->place = place_of_empty(&sorting, region);
  }
  qsort(sorting.regions, sorting.region_count, sizeof(region_t), by_place_then_from_top);
  for (const region_t *region = sorting.regions; region < end && !status; region++) {
    if (is_kept(call->settings, region)) status = add_region(&sorting, region, error);
  }
  return status;
}

static const param_t params[] = {
    READING_PARAMS,
    {PARAM(settings_t, regions, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, min_share, PARAM_NUMBER), 0.01, 1},
    {PARAM(settings_t, whole_rows, PARAM_FLAG)},
    {PARAM(settings_t, outside, PARAM_TEXT)},
    {PARAM(settings_t, keep_empty, PARAM_TREE), .fixed = true},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t assign_step = {
    .name = "assign",
    .reading = READS_SET,
    .inputs = {{"quad", KIND_QUAD, .optional = true},
               {"image", KIND_IMAGE, .optional = true},
               {"text", KIND_TEXT, .optional = true},
               {"score", KIND_NUMBER, .optional = true}},
    .outputs = {{"quad", KIND_QUAD},
                {"label", KIND_TEXT},
                {"score", KIND_NUMBER},
                {"item_quad", KIND_QUAD},
                {"item_image", KIND_IMAGE},
                {"item_text", KIND_TEXT},
                {"item_score", KIND_NUMBER},
                {"item_row", KIND_NUMBER}},
    .makes_set = true,
    .group_outputs = REGION_OUTPUTS,
    .params = params,
    .defaults = &(const settings_t){.min_share = 0.5, .outside = "outside"},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
