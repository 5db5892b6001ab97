/* What the server's fuzz targets share. They run in the folder that seeds.py writes, which is a
 * repository, and they open no socket. */
#ifndef TARN_TESTS_FUZZ_SERVER_HARNESS_H
#define TARN_TESTS_FUZZ_SERVER_HARNESS_H

#include "server/calls/call.h"
#include "tests/fuzz/target.h"

/* Opens the repository, the first time that it is called. */
void harness_start(void);
/* Aborts on a failure that blames the server, or whose message is not one line of UTF-8. */
void check_failure(const failure_t *failure);

#endif
