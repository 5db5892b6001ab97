#include "server/repository/repository.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "server/common/settings.h"

/* Each holds a whole model's file in memory while it checks it. */
enum { MOST_READERS = 4 };

static struct {
  pthread_mutex_t lock;
  pthread_cond_t given_back;
  folder_t **folders; /* In the order of strcmp. */
  size_t count;
} table = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* Where a name is or would be in the table. The caller holds the lock. */
static size_t position_of(const char *name, bool *found) {
  size_t low = 0;
  for (size_t high = table.count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (strcmp(table.folders[middle]->name, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *found = low < table.count && text_is(table.folders[low]->name, name);
  return low;
}

static folder_t *take(const char *name) {
  bool found;
  pthread_mutex_lock(&table.lock);
  const size_t position = position_of(name, &found);
  folder_t *folder = found ? table.folders[position] : NULL;
  if (folder) folder->users++;
  pthread_mutex_unlock(&table.lock);
  return folder;
}

void repository_give_back(folder_t *folder) {
  if (!folder) return;
  pthread_mutex_lock(&table.lock);
  if (!--folder->users) pthread_cond_broadcast(&table.given_back);
  pthread_mutex_unlock(&table.lock);
}

static bool check_name(const char *name, failure_t *failure) {
  return (*name && *name != '.' && !strchr(name, '/')) ||
         fail_invalid(failure,
                      "'%.300s' cannot be a model's name, which is that of one folder of the "
                      "repository and does not start with a dot",
                      name);
}

folder_t *repository_take(const char *name, int64_t version, failure_t *failure) {
  folder_t *folder = take(name);
  if (folder_version(folder, version)) return folder;
  if (!folder) {
    failure_note(failure, OUTCOME_NOT_FOUND, "unknown model: the repository has no folder '%.300s'",
                 name);
  } else if (folder->failure.outcome) {
    failure_note(failure, OUTCOME_NOT_FOUND, "model '%s' is unavailable: %s", name,
                 folder->failure.message);
  } else {
    failure_note(failure, OUTCOME_NOT_FOUND,
                 "model '%s' serves no version %" PRId64 "; its highest is %s", name, version,
                 folder->versions->version_text);
  }
  repository_give_back(folder);
  return NULL;
}

folder_t **repository_take_all(void) {
  pthread_mutex_lock(&table.lock);
  folder_t **folders = calloc(table.count + 1, sizeof(folder_t *));
  for (size_t i = 0; folders && i < table.count; i++) {
    folders[i] = table.folders[i];
    folders[i]->users++;
  }
  pthread_mutex_unlock(&table.lock);
  return folders;
}

void repository_give_back_all(folder_t **folders) {
  for (size_t i = 0; folders && folders[i]; i++) repository_give_back(folders[i]);
  free(folders);
}

/* ---- Changes --------------------------------------------------------------------------------- */

/* The caller holds the lock. */
static bool insert(size_t position, folder_t *folder) {
  folder_t **grown = realloc(table.folders, (table.count + 1) * sizeof(folder_t *));
  if (!grown) return false;
  table.folders = grown;
  memmove(grown + position + 1, grown + position, (table.count++ - position) * sizeof(folder_t *));
  grown[position] = folder;
  return true;
}

/* Puts `folder` under that name, or with NULL nothing, and closes what was there. On failure it
 * closes `folder`. */
static bool replace(const char *name, folder_t *folder) {
  bool found;
  bool is_done = true;
  pthread_mutex_lock(&table.lock);
  const size_t position = position_of(name, &found);
  folder_t *old = found ? table.folders[position] : NULL;
  if (found && folder) {
    table.folders[position] = folder;
  } else if (found) {
    folder_t **gap = table.folders + position;
    memmove(gap, gap + 1, (--table.count - position) * sizeof(folder_t *));
  } else if (folder) {
    is_done = insert(position, folder);
  }
  while (old && old->users) pthread_cond_wait(&table.given_back, &table.lock);
  pthread_mutex_unlock(&table.lock);
  folder_close(is_done ? old : folder);
  return is_done;
}

static bool load(const char *name, bool even_unloaded, failure_t *failure) {
  folder_t *previous = take(name);
  const bool stays_out = previous && previous->is_unloaded && !even_unloaded;
  const bool was_serving = folder_version(previous, 0);
  folder_t *folder = stays_out ? NULL : folder_open(name, previous);
  repository_give_back(previous);
  if (!folder) return stays_out || fail_no_memory(failure);
  const bool is_sound = !folder->failure.outcome;
  if (!is_sound) {
    failure_note(failure, OUTCOME_INVALID, "model '%s' %s: %s", name,
                 was_serving ? "goes on as it was, since it now fails" : "is unavailable",
                 folder->failure.message);
    log_line("%s", failure->message);
  }
  if (is_sound || !was_serving) {
    return (replace(name, folder) || fail_no_memory(failure)) && is_sound;
  }
  folder_close(folder);
  return false;
}

typedef struct listing {
  struct dirent **entries;
  size_t count;
  atomic_size_t next; /* For the threads that load them. */
} listing_t;

static int is_model_folder(const struct dirent *entry) {
  char path[PATH_MAX];
  struct stat about;
  snprintf(path, sizeof path, "%s/%s", settings.repository, entry->d_name);
  if (*entry->d_name == '.' || stat(path, &about) != 0 || !S_ISDIR(about.st_mode)) return false;
  json_t *as_utf8 = json_string(entry->d_name);
  if (!as_utf8) log_line("leaving out %s, whose name is not UTF-8", path);
  json_decref(as_utf8);
  return as_utf8 != NULL;
}

static bool listing_read(listing_t *listing, failure_t *failure) {
  const int count = scandir(settings.repository, &listing->entries, is_model_folder, alphasort);
  listing->count = MAX(count, 0);
  return count >= 0 || fail(failure, OUTCOME_INTERNAL, "cannot list the repository %s: %s",
                            settings.repository, strerror(errno));
}

static bool listing_has(const listing_t *listing, const char *name) {
  for (size_t i = 0; i < listing->count; i++) {
    if (text_is(listing->entries[i]->d_name, name)) return true;
  }
  return false;
}

static void listing_clear(listing_t *listing) {
  for (size_t i = 0; i < listing->count; i++) free(listing->entries[i]);
  free(listing->entries);
}

static void *load_listed(void *argument) {
  listing_t *listing = argument;
  for (size_t i; (i = listing->next++) < listing->count;) {
    load(listing->entries[i]->d_name, false, &(failure_t){0});
  }
  return NULL;
}

/* Only the thread that makes changes writes the table, so it may read it with no lock. */
static void drop_unlisted(const listing_t *listing) {
  for (size_t i = table.count; i > 0; i--) {
    if (!listing_has(listing, table.folders[i - 1]->name)) {
      replace(table.folders[i - 1]->name, NULL);
    }
  }
}

bool repository_read(failure_t *failure) {
  listing_t listing = {0};
  if (!listing_read(&listing, failure)) return false;
  drop_unlisted(&listing);
  pthread_t helpers[MOST_READERS];
  const size_t readers = threads_for_cores(1, 1, MOST_READERS);
  size_t started = 0;
  while (started + 1 < readers &&
         pthread_create(&helpers[started], NULL, load_listed, &listing) == 0) {
    started++;
  }
  load_listed(&listing);
  while (started) pthread_join(helpers[--started], NULL);
  listing_clear(&listing);
  size_t serving = 0;
  for (size_t i = 0; i < table.count; i++) serving += table.folders[i]->version_count > 0;
  log_line("serving %zu of the %zu models in %s", serving, table.count, settings.repository);
  return true;
}

bool repository_load(const char *name, failure_t *failure) {
  listing_t listing = {0};
  if (!check_name(name, failure) || !listing_read(&listing, failure)) return false;
  const bool is_listed = listing_has(&listing, name);
  listing_clear(&listing);
  return is_listed ? load(name, true, failure)
                   : fail_invalid(failure, "the repository has no folder '%.300s' to load", name);
}

bool repository_unload(const char *name, failure_t *failure) {
  if (!check_name(name, failure)) return false;
  folder_t *present = take(name);
  repository_give_back(present);
  if (!present) return true; /* As in Triton. */
  folder_t *unloaded = folder_unloaded(name);
  return (unloaded && replace(name, unloaded)) || fail_no_memory(failure);
}

void repository_close(void) {
  drop_unlisted(&(listing_t){0});
  free(table.folders);
  table.folders = NULL;
}
