#include "engine/plan/absorb_gates.h"

#include "base/numbers.h"
#include "engine/plan/block_uses.h"

/* The gate that makes all of an operand, for that use alone. NULL if there is none. */
static launch_t *own_gate(const launch_t *reader, int input, const block_uses_t *uses,
                          const bool *fixed) {
  const int32_t block = reader->blocks[FIRST_INPUT + input];
  if (block < 0 || fixed[block] || uses[block].writes != 1 || uses[block].reads != 1) return NULL;
  launch_t *gate = uses[block].last_writer;
  const view_t *read = &reader->kernel.in[input], *written = &gate->kernel.out;
  const bool is_whole = read->data == written->data && shape_equal(&read->shape, &written->shape) &&
                        read->strides[2] == written->strides[2];
  return gate->kernel.kind == KERNEL_GATE && is_whole && inputs_are_final(uses, gate) ? gate : NULL;
}

static void absorb(builder_t *builder, launch_t *gate, launch_t *resize, int input) {
  const int32_t *dims = gate->kernel.out.shape.dims;
  const shape_t aligned = {4, {dims[0], 1, 1, (int32_t)round_up(dims[3], CHANNEL_GROUP)}};
  view_t factors = view_dense(NULL, DTYPE_F32, &aligned);
  factors.shape.dims[3] = dims[3];
  builder->block_bytes[gate->blocks[OUTPUT]] = tensor_bytes(DTYPE_F32, &aligned);
  gate->kernel.gives_factors = true;
  gate->kernel.out = resize->kernel.in[RESIZE_FACTORS + input] = factors;
  resize->blocks[FIRST_INPUT + RESIZE_FACTORS + input] = gate->blocks[OUTPUT];
  resize->kernel.in[input] = gate->kernel.in[0];
  resize->blocks[FIRST_INPUT + input] = gate->blocks[FIRST_INPUT];
}

void absorb_gates(builder_t *builder, const bool *fixed) {
  const block_uses_t *uses = count_block_uses(builder);
  for (size_t i = 0; uses && i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    for (int input = 0; input < RESIZE_FACTORS && launch->kernel.kind == KERNEL_RESIZE; input++) {
      launch_t *gate = own_gate(launch, input, uses, fixed);
      if (gate) absorb(builder, gate, launch, input);
    }
  }
}
