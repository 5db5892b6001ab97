/* Cells as plain bytes, so that they can outlast their request as a part of a sequence's state. A
 * stored tensor lies on the host and has no frame. Images cannot be stored. */
#ifndef TARN_PIPELINE_RUN_STORED_CELLS_H
#define TARN_PIPELINE_RUN_STORED_CELLS_H

#include "pipeline/run/request.h"

/* Brings the tensors among the cells to the host, with one wait. Other cells are passed over. */
pipeline_status_t cells_fetch(request_t *request, const cell_t *const *cells, size_t count,
                              pipeline_error_t *error);
/* The bytes that the cell takes when stored, which are a multiple of 16. */
size_t cell_stored_bytes(const cell_t *cell);
/* Stores a cell that has been through cells_fetch at `*to`, and moves that past it. */
void cell_store(const cell_t *cell, char **to);
/* Reads the cell at `*from`, and moves that past it. The cell borrows the bytes, and a tensor is
 * also put on the device. */
pipeline_status_t cell_restore(request_t *request, const char **from, cell_t *out,
                               pipeline_error_t *error);

#endif
