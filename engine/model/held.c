#include "engine/model/held.h"

#include "base/memory.h"
#include "base/numbers.h"

/* ---- Device memory --------------------------------------------------------------------------- */

void store_clear(store_t *store) {
  memory_free(store->gaps);
}

static void remove_gap(store_t *store, gap_t *gap) {
  memmove(gap, gap + 1, (store->gaps + --store->gap_count - gap) * sizeof *gap);
}

/* There are never more gaps than tensors, so room for a gap is made here, where it may fail. */
static pipeline_status_t take_memory(store_t *store, held_t *held, pipeline_error_t *error) {
  view_t *view = &held->carried.view;
  const size_t bytes = edge_size(tensor_bytes(view->dtype, &view->shape));
  if (!memory_reserve(&store->gaps, &store->gap_capacity, store->count + 1, sizeof(gap_t))) {
    return error_no_memory(error);
  }
  gap_t *gap = store->gaps;
  while (gap < store->gaps + store->gap_count && gap->bytes < bytes) gap++;
  if (gap < store->gaps + store->gap_count) {
    view->data = gap->start;
    *gap = (gap_t){gap->start + bytes, gap->bytes - bytes};
    if (!gap->bytes) remove_gap(store, gap);
  } else {
    const pipeline_status_t status = claim_edge(store->seat, bytes, &view->data, error);
    if (status != PIPELINE_OK) return status;
    store->end = (char *)view->data + bytes;
  }
  held->bytes = bytes;
  return PIPELINE_OK;
}

static void free_memory(store_t *store, gap_t freed) {
  gap_t *gap = store->gaps + store->gap_count;
  while (gap > store->gaps && gap[-1].start > freed.start) gap--;
  if (gap < store->gaps + store->gap_count && freed.start + freed.bytes == gap->start) {
    freed.bytes += gap->bytes;
    remove_gap(store, gap);
  }
  if (gap > store->gaps && gap[-1].start + gap[-1].bytes == freed.start) {
    gap--;
    freed = (gap_t){gap->start, gap->bytes + freed.bytes};
    remove_gap(store, gap);
  }
  if (freed.start + freed.bytes == store->end) {
    store->end = freed.start;
    store->seat->edges.top -= freed.bytes;
    return;
  }
  memmove(gap + 1, gap, (store->gaps + store->gap_count++ - gap) * sizeof *gap);
  *gap = freed;
}

/* ---- References ------------------------------------------------------------------------------ */

static pipeline_status_t too_many(pipeline_error_t *error) {
  return error_set(error, PIPELINE_BAD_INPUT,
                   "its sequences hold more than the limit of %d tensors", HELD_LIMIT);
}

pipeline_status_t held_borrow(store_t *store, const carried_t *tensor, held_t **out,
                              pipeline_error_t *error) {
  *out = NULL;
  if (store->count == HELD_LIMIT) return too_many(error);
  const size_t bytes = tensor_bytes(inner_dtype(tensor->view.dtype), &tensor->view.shape);
  void *host = tensor->host ? memory_take(bytes) : NULL;
  held_t *held = host || !tensor->host ? memory_take(sizeof *held) : NULL;
  if (!held) {
    memory_free(host);
    return error_no_memory(error);
  }
  *held = (held_t){*tensor, 1};
  if (host) held->carried.host = memcpy(host, tensor->host, bytes);
  store->count++;
  *out = held;
  return PIPELINE_OK;
}

pipeline_status_t held_allocate(store_t *store, dtype_t dtype, const shape_t *shape, held_t **out,
                                pipeline_error_t *error) {
  pipeline_status_t status =
      held_borrow(store, &(carried_t){view_dense(NULL, dtype, shape)}, out, error);
  if (!status) status = take_memory(store, *out, error);
  if (status == PIPELINE_OK) return status;
  held_release(store, *out);
  *out = NULL;
  return status;
}

held_t *held_retain(held_t *held) {
  held->references++;
  return held;
}

static void release_list(store_t *store, item_list_t *list) {
  if (!list || --list->references) return;
  while (list->count) held_release(store, list->at[--list->count]);
  memory_free(list->at);
  memory_free(list);
}

void held_release(store_t *store, held_t *held) {
  while (held && !--held->references) {
    held_t *whole = held->whole;
    if (held->bytes) free_memory(store, (gap_t){held->carried.view.data, held->bytes});
    release_list(store, held->items);
    memory_free((void *)held->carried.host);
    memory_free(held);
    store->count--;
    held = whole;
  }
}

/* ---- Sequences ------------------------------------------------------------------------------- */

pipeline_status_t held_sequence(store_t *store, const held_t *base, size_t length, held_t **out,
                                pipeline_error_t *error) {
  const pipeline_status_t status =
      held_borrow(store, &(carried_t){.is_sequence = true}, out, error);
  if (status || !length) return status;
  (*out)->items = base->items;
  (*out)->length = length;
  base->items->references++;
  return PIPELINE_OK;
}

/* Gives the sequence a list that ends with its own items. */
static bool own_the_end(store_t *store, held_t *sequence) {
  item_list_t *shared = sequence->items;
  if (shared && shared->count == sequence->length) return true;
  item_list_t *list = memory_zeroed(1, sizeof *list);
  if (!list ||
      !memory_reserve(&list->at, &list->capacity, sequence->length + 1, sizeof(held_t *))) {
    memory_free(list);
    return false;
  }
  list->references = 1;
  for (; shared && list->count < sequence->length; list->count++) {
    list->at[list->count] = held_retain(shared->at[list->count]);
  }
  release_list(store, shared);
  sequence->items = list;
  return true;
}

pipeline_status_t held_append(store_t *store, held_t *sequence, held_t *item,
                              pipeline_error_t *error) {
  if (sequence->length == HELD_LIMIT) return too_many(error);
  item_list_t *list = own_the_end(store, sequence) ? sequence->items : NULL;
  if (!list || !memory_reserve(&list->at, &list->capacity, list->count + 1, sizeof(held_t *))) {
    return error_no_memory(error);
  }
  list->at[list->count++] = held_retain(item);
  sequence->length++;
  return PIPELINE_OK;
}

/* ---- Moving between the host and the device -------------------------------------------------- */

pipeline_status_t held_to_device(store_t *store, held_t *held, pipeline_error_t *error) {
  carried_t *tensor = &held->carried;
  if (tensor->view.data || !tensor->host) return PIPELINE_OK;
  const pipeline_status_t status = take_memory(store, held, error);
  const kernel_t write = {KERNEL_LITERAL, .out = tensor->view, .literal = tensor->host};
  return status ? status : kernel_launch(&store->seat->launcher, &write, error);
}

static pipeline_status_t download(store_t *store, const view_t *packed, held_t *held,
                                  pipeline_error_t *error) {
  const size_t bytes = tensor_bytes(packed->dtype, &packed->shape);
  arena_t arena = {0};
  char *copy = NULL;
  void *host = NULL;
  pipeline_status_t status = seat_download(store->seat, packed->data, bytes, &arena, &copy, error);
  if (!status && !(host = memory_take(bytes))) status = error_no_memory(error);
  if (!status) held->carried.host = bytes ? memcpy(host, copy, bytes) : host;
  arena_clear(&arena);
  return status;
}

pipeline_status_t held_to_host(store_t *store, held_t *held, pipeline_error_t *error) {
  enum { MOST_ELEMENTS = 1 << 20 };
  const view_t *view = &held->carried.view;
  const int64_t count = shape_elements(&view->shape);
  if (held->carried.host) return PIPELINE_OK;
  if (held->carried.is_sequence || count > MOST_ELEMENTS) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "a parameter must be a tensor of at most %d elements", MOST_ELEMENTS);
  }
  if (count == 1 && view->dtype == inner_dtype(view->dtype)) {
    return download(store, view, held, error);
  }
  held_t *packed = NULL;
  pipeline_status_t status =
      held_allocate(store, inner_dtype(view->dtype), &view->shape, &packed, error);
  if (status != PIPELINE_OK) return status;
  const kernel_t copy = kernel_copy(&packed->carried.view, view);
  status = kernel_launch(&store->seat->launcher, &copy, error);
  if (!status) status = download(store, &packed->carried.view, held, error);
  held_release(store, packed);
  return status;
}

pipeline_status_t held_integer(store_t *store, held_t *held, int64_t *out,
                               pipeline_error_t *error) {
  const view_t *view = &held->carried.view;
  if (held->carried.is_sequence || dtype_is_float(view->dtype) ||
      shape_elements(&view->shape) != 1) {
    return error_set(error, PIPELINE_BAD_INPUT, "it takes one integer or bool, not %s %s",
                     held->carried.is_sequence ? "a sequence of" : dtype_name(view->dtype),
                     held->carried.is_sequence ? "tensors" : shape_text(&view->shape).text);
  }
  const pipeline_status_t status = held_to_host(store, held, error);
  if (!status) *out = load_integer(held->carried.host, view->dtype, 0);
  return status;
}
