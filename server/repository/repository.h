/* The table of the repository's folders, by name. A call takes a folder and gives it back, and a
 * change puts a new one in its place and closes the old when its last user is done. A name from a
 * client is only ever compared with those that the repository lists, and never made into a path. */
#ifndef TARN_SERVER_REPOSITORY_REPOSITORY_H
#define TARN_SERVER_REPOSITORY_REPOSITORY_H

#include "server/repository/folder.h"

/* ---- Changes. One thread makes them at a time, and holds no folder. ---------------------------
 */

/* Opens new folders, opens the others again, and drops those that are gone. One that now fails
 * keeps serving as it was. Fails only if the repository cannot be listed. */
bool repository_read(failure_t *failure);
/* Does that for one folder, even if it was unloaded, and fails if it does. */
bool repository_load(const char *name, failure_t *failure);
/* Returns once the model's requests have ended and its memory is free. */
bool repository_unload(const char *name, failure_t *failure);
void repository_close(void);

/* ---- Use, from any thread -------------------------------------------------------------------- */

/* Takes the folder that serves a version, or for 0 any. On failure it gives NULL. */
folder_t *repository_take(const char *name, int64_t version, failure_t *failure);
/* Accepts NULL. */
void repository_give_back(folder_t *folder);

/* Takes every folder, in the order of their names. The list ends with NULL, and is NULL when out of
 * memory. */
folder_t **repository_take_all(void);
void repository_give_back_all(folder_t **folders);

#endif
