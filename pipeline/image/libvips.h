/* libvips and the parts of GLib that it brings, opened at first need. The functions are declared
 * here, with plain pointers for their objects, so that building Tarn needs neither's headers. */
#ifndef TARN_PIPELINE_IMAGE_LIBVIPS_H
#define TARN_PIPELINE_IMAGE_LIBVIPS_H

#include "base/error.h"

#define LIBVIPS_FILE "libvips.so.42"
#define LIBVIPS_ADVICE "install libvips42, which is libvips42t64 from Ubuntu 24.04 and Debian 13 on"

typedef void glib_log_function_t(const char *domain, int level, const char *message, void *context);

/* The functions that Tarn looks up in libvips, each as F(result, name, parameters). */
#define LIBVIPS_FUNCTIONS(F)                                                                 \
  F(int, vips_init, (const char *program))                                                   \
  F(const char *, vips_version_string, (void))                                               \
  F(size_t, vips_type_find, (const char *base, const char *name))                            \
  F(char *, vips_error_buffer_copy, (void))                                                  \
  F(void *, vips_source_custom_new, (void))                                                  \
  F(void *, vips_operation_new, (const char *name))                                          \
  F(int, vips_object_build, (void *object))                                                  \
  F(void, vips_object_unref_outputs, (void *object))                                         \
  F(int, vips_image_get_width, (const void *image))                                          \
  F(int, vips_image_get_height, (const void *image))                                         \
  F(int, vips_image_get_bands, (const void *image))                                          \
  F(int, vips_image_get_format, (const void *image))                                         \
  F(int, vips_image_get_interpretation, (const void *image))                                 \
  F(int, vips_image_get_orientation, (void *image))                                          \
  F(double, vips_image_get_xres, (const void *image))                                        \
  F(double, vips_image_get_yres, (const void *image))                                        \
  F(void, vips_image_minimise_all, (void *image))                                            \
  F(void *, vips_region_new, (void *image))                                                  \
  F(uint8_t *, vips_region_fetch,                                                            \
    (void *region, int left, int top, int width, int height, size_t *bytes))                 \
  F(size_t, vips_fail_on_get_type,                                                           \
    (void)) /* Never called: it shows that this is 8.12 or later. */                         \
  F(void, g_free, (void *memory))                                                            \
  F(void, g_object_get, (void *object, const char *name, ...))                               \
  F(void, g_object_set, (void *object, const char *name, ...))                               \
  F(void, g_object_unref, (void *object))                                                    \
  F(unsigned long, g_signal_connect_data,                                                    \
    (void *object, const char *signal, void (*function)(void), void *context, void *destroy, \
     int flags))                                                                             \
  F(unsigned, g_log_set_handler,                                                             \
    (const char *domain, int levels, glib_log_function_t *function, void *context))          \
  F(void, g_log_remove_handler, (const char *domain, unsigned handler))                      \
  F(void, g_log_default_handler,                                                             \
    (const char *domain, int level, const char *message, void *context))

/* To pass as F to a list of functions: DECLARED_POINTER declares a table's members, and
 * DECLARED_NAME lists the symbols that fill them. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARED_POINTER(result, name, parameters) result(*name) parameters;
#define DECLARED_NAME(result, name, parameters) #name,

typedef struct libvips {
  LIBVIPS_FUNCTIONS(DECLARED_POINTER)
} libvips_t;

/* The table of libvips's functions, which is filled once libvips_open has succeeded. */
extern libvips_t libvips;

/* Opens and starts libvips, if that is not done yet. Fails with PIPELINE_UNSUPPORTED if it is
 * missing, or if this process was forked while a thread was using it. */
pipeline_status_t libvips_open(pipeline_error_t *error);

/* One thread's use of libvips or of Poppler. While it lasts, what the library would have printed on
 * that thread is kept from standard error, and searched for signs that pixels were lost. */
typedef struct library_visit {
  const char *log_domain;
  /* Substrings of the messages that mean lost pixels. The list ends with NULL. */
  const char *const *signs_of_damage;
  /* Whether libvips will start its own threads, which it then keeps. */
  bool uses_workers;
  size_t damage_count;
  char first_damage[160];
  unsigned handler;
} library_visit_t;

/* Begins a visit on this thread, and opens libvips if need be. The caller sets the visit's first
 * three members and zeroes the rest, and calls library_visit_end only if this succeeds. */
pipeline_status_t library_visit_begin(library_visit_t *visit, pipeline_error_t *error);
void library_visit_end(library_visit_t *visit);

#endif
