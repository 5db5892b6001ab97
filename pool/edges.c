#include "pool/edges.h"

#include "base/numbers.h"

enum { EDGE_ALIGNMENT = 256 };

pipeline_status_t edges_take(edges_t *edges, size_t bytes, void **out, pipeline_error_t *error) {
  pipeline_status_t status =
      edges->region ? PIPELINE_OK : pool_region_growing(edges->pool, &edges->region, error);
  size_t top = edges->top + round_up(bytes, EDGE_ALIGNMENT);
  if (status == PIPELINE_OK) {
    status = pool_claim(edges->region, edges->account, POOL_EDGES, top, error);
  }
  if (status != PIPELINE_OK) return status;
  *out = pool_region_address(edges->region) + edges->top;
  edges->top = top;
  return PIPELINE_OK;
}

void edges_release(edges_t *edges) {
  pool_region_recycle(edges->region);
  edges->region = NULL;
  edges->top = 0;
}
