#include "pool/edges.h"

#include "base/numbers.h"

size_t edge_size(size_t bytes) {
  return round_up(max_int(bytes, 1), BLOCK_UNIT);
}

size_t edges_claim_for(const edges_t *edges, size_t more) {
  return max_int(edges->claimed, edges->top + more);
}

static pipeline_status_t claim_block(edges_t *edges, size_t bytes, pipeline_error_t *error) {
  if (bytes && edges->claimed) {
    return error_set(error, PIPELINE_UNSUPPORTED, "edges that are to be kept cannot change size");
  }
  if (bytes) return pool_block_take(edges->account, bytes, &edges->block, error);
  pool_block_release(&edges->block);
  return PIPELINE_OK;
}

static pipeline_status_t claim_region(edges_t *edges, size_t bytes, pipeline_error_t *error) {
  pipeline_status_t status =
      edges->region ? PIPELINE_OK : pool_region_growing(edges->pool, &edges->region, error);
  return status ? status : pool_claim(edges->region, edges->account, POOL_EDGES, bytes, error);
}

pipeline_status_t edges_set_claim(edges_t *edges, size_t bytes, pipeline_error_t *error) {
  if (bytes == edges->claimed) return PIPELINE_OK;
  pipeline_status_t status = (edges->keepable ? claim_block : claim_region)(edges, bytes, error);
  if (status == PIPELINE_OK) edges->claimed = bytes;
  return status;
}

pipeline_status_t edges_take(edges_t *edges, size_t bytes, void **out, pipeline_error_t *error) {
  pipeline_status_t status =
      edges_set_claim(edges, edges_claim_for(edges, edge_size(bytes)), error);
  if (status != PIPELINE_OK) return status;
  *out = (edges->keepable ? edges->block.address : pool_region_address(edges->region)) + edges->top;
  edges->top += edge_size(bytes);
  return PIPELINE_OK;
}

edges_t edges_keep(edges_t *edges) {
  edges_t kept = *edges;
  *edges = (edges_t){edges->pool, edges->account, edges->keepable};
  if (kept.claimed) pool_block_keep(&kept.block);
  return kept;
}

void edges_release(edges_t *edges) {
  pool_block_release(&edges->block);
  pool_region_recycle(edges->region);
  *edges = (edges_t){edges->pool, edges->account, edges->keepable};
}
