/* Linked into the service, this step lets a test hold a request and choose how it ends. It writes a
 * byte to standard output, and returns the status that it then reads from standard input. */
#include <stdio.h>
#include <stdlib.h>
#include <tarn/pipeline.h>
#include <unistd.h>

static pipeline_status_t wait_at_gate(pipeline_call_t *call, void *context,
                                      pipeline_error_t *error) {
  (void)context;
  unsigned char status = 0;
  if (write(STDOUT_FILENO, "!", 1) != 1 || read(STDIN_FILENO, &status, 1) != 1) abort();
  snprintf(error->message, sizeof error->message, "a \"quoted\" \\ <reason>");
  pipeline_call_set_text(call, "label", pipeline_call_text(call, "says"));
  return (pipeline_status_t)status;
}

__attribute__((constructor)) static void register_gate(void) {
  const pipeline_port_t image = {sizeof image, "image", PIPELINE_PORT_IMAGE};
  const pipeline_port_t label = {sizeof label, "label", PIPELINE_PORT_TEXT};
  const pipeline_setting_t says = {sizeof says, "says", PIPELINE_SETTING_TEXT, .required = 1};
  const pipeline_step_t step = {sizeof step, "test.gate",        &image, 1, &label, 1, &says,
                                1,           .run = wait_at_gate};
  if (pipeline_register_step(&step, NULL) != PIPELINE_OK) abort();
}
