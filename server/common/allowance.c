#include "server/common/allowance.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <zlib.h>

enum {
  CHARGE_STEP = 16 << 10,
  BLOCK_OVERHEAD = 48, /* A block's header and malloc's. */
  SMALLEST_BUFFER = 1 << 10,
  LARGEST_EXPECTED = 16 << 20,
};

typedef struct block {
  struct block *next;
  struct block **link; /* What points to this block, and must follow it when it moves. */
  max_align_t data[];
} block_t;

static size_t shared_limit;
static atomic_size_t shared_charge;

void allowances_limit(size_t bytes) {
  shared_limit = bytes;
}

size_t allowances_charged(void) {
  return shared_charge;
}

bool allowance_charge(allowance_t *allowance, size_t bytes) {
  if (bytes > shared_limit - allowance->used) {
    return fail(allowance->failure, OUTCOME_TOO_LARGE,
                "the request and its reply need more than the %zu bytes of --max-memory",
                shared_limit);
  }
  const size_t used = allowance->used + bytes;
  if (used > allowance->charged) {
    const size_t more = MIN(roundup(used, CHARGE_STEP), shared_limit) - allowance->charged;
    size_t total = shared_charge;
    do {
      if (more > shared_limit - total) {
        return fail(allowance->failure, OUTCOME_UNAVAILABLE,
                    "open requests hold the %zu bytes of --max-memory; try again", shared_limit);
      }
    } while (!atomic_compare_exchange_weak(&shared_charge, &total, total + more));
    allowance->charged += more;
  }
  allowance->used = used;
  return true;
}

/* Resizes a block's `data`, or with NULL makes a block. It charges nothing. */
static void *resize(allowance_t *allowance, void *data, size_t bytes) {
  block_t *block = realloc(data ? (block_t *)data - 1 : NULL, sizeof *block + bytes);
  if (!block) {
    (void)fail_no_memory(allowance->failure);
    return NULL;
  }
  if (!data) *block = (block_t){allowance->blocks, &allowance->blocks};
  *block->link = block;
  if (block->next) block->next->link = &block->next;
  return block->data;
}

void *allowance_take(allowance_t *allowance, size_t bytes) {
  return allowance_charge(allowance, bytes) && allowance_charge(allowance, BLOCK_OVERHEAD)
             ? resize(allowance, NULL, bytes)
             : NULL;
}

void *allowance_zeroed(allowance_t *allowance, size_t count, size_t size) {
  const size_t bytes = count > SIZE_MAX / size ? SIZE_MAX : count * size;
  void *memory = allowance_take(allowance, bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

char *allowance_text(allowance_t *allowance, const char *text, size_t length) {
  char *copy = allowance_take(allowance, length + 1);
  if (!copy) return NULL;
  copy[length] = '\0';
  return length ? memcpy(copy, text, length) : copy;
}

void allowance_clear(allowance_t *allowance) {
  for (block_t *next, *block = allowance->blocks; block; block = next) {
    next = block->next;
    free(block);
  }
  shared_charge -= allowance->charged;
  *allowance = (allowance_t){allowance->failure};
}

static bool set_capacity(buffer_t *buffer, size_t capacity) {
  char *data = resize(buffer->allowance, buffer->data, capacity);
  if (!data) return false;
  buffer->data = data;
  buffer->capacity = capacity;
  return true;
}

void buffer_expect(buffer_t *buffer, size_t bytes) {
  if (!buffer->data) set_capacity(buffer, MIN(bytes, LARGEST_EXPECTED));
}

void *buffer_extend(buffer_t *buffer, size_t bytes) {
  if (buffer->allowance->failure->outcome || !allowance_charge(buffer->allowance, bytes)) {
    return NULL;
  }
  const size_t needed = buffer->bytes + bytes;
  if ((!buffer->data || needed > buffer->capacity) &&
      !set_capacity(buffer, MAX(needed, 2 * buffer->capacity + SMALLEST_BUFFER))) {
    return NULL;
  }
  buffer->bytes = needed;
  return buffer->data + needed - bytes;
}

bool buffer_inflate(buffer_t *buffer, size_t limit) {
  enum { EITHER_HEADER = MAX_WBITS + 32 };
  failure_t *failure = buffer->allowance->failure;
  z_stream stream = {.next_in = (Bytef *)buffer->data, .avail_in = (uInt)buffer->bytes};
  if (inflateInit2(&stream, EITHER_HEADER) != Z_OK) return fail_no_memory(failure);
  buffer_t whole = {buffer->allowance};
  Bytef piece[32 << 10];
  int state = Z_OK;
  while (state == Z_OK && !failure->outcome) {
    stream.next_out = piece;
    stream.avail_out = sizeof piece;
    state = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > limit) {
      failure_note(failure, OUTCOME_TOO_LARGE,
                   "the request inflates to more than the %zu bytes of --max-body", limit);
    }
    buffer_add(&whole, piece, sizeof piece - stream.avail_out);
  }
  inflateEnd(&stream);
  *buffer = whole;
  if (state != Z_STREAM_END || stream.avail_in) {
    return fail_invalid(failure, "the request's compressed data is damaged");
  }
  return !failure->outcome;
}
