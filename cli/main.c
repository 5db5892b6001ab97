#include <getopt.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "cli/cli.h"

enum { CODE_LIMIT = 128 };

static bool read_count(const char *option, long most, int *out) {
  char *end = NULL;
  long count = strtol(optarg, &end, 10);
  *out = (int)count;
  if (!*end && count >= 1 && count <= most) return true;
  complain("%s takes a number from 1 to %ld, not '%s'", option, most, optarg);
  return false;
}

static bool has_room(const char *option, size_t count) {
  if (count == REPEAT_LIMIT) complain("%s may be given at most %d times", option, REPEAT_LIMIT);
  return count < REPEAT_LIMIT;
}

/* Splits the argument in place. */
static bool read_assignment(const char *option, const char *form, assignments_t *list) {
  char *equals = strchr(optarg, '=');
  if (!equals) complain("%s takes %s, not '%s'", option, form, optarg);
  if (!equals || !has_room(option, list->count)) return false;
  *equals = '\0';
  list->items[list->count++] = (pipeline_override_t){sizeof *list->items, optarg, equals + 1};
  return true;
}

static bool read_pages(options_t *options) {
  options->pages = optarg;
  if (is_page_list(optarg)) return true;
  complain("--pages takes pages from 1 and ranges of them, such as 1,3-5,8-, not '%s'", optarg);
  return false;
}

static bool read_dpi(options_t *options) {
  enum { MOST = 2400 };
  char *end = NULL;
  options->dpi = strtod(optarg, &end);
  if (!*end && options->dpi >= 1 && options->dpi <= MOST) return true;
  complain("--dpi takes a number from 1 to %d, not '%s'", MOST, optarg);
  return false;
}

static bool apply_option(int code, options_t *options) {
  if (code == 'S') return read_assignment("--set", "STEP.SETTING=VALUE", &options->overrides);
  if (code == 'G') return read_assignment("--gallery", "STEP=FILE.npy", &options->galleries);
  if (code == 'o' && !has_room("--output", options->output_count)) return false;
  if (code == 'o') options->outputs[options->output_count++] = optarg;
  if (code == 'L' && !has_room("--plugin", options->plugin_count)) return false;
  if (code == 'L') options->plugins[options->plugin_count++] = optarg;
  if (code == 'E') return read_count("--every", 1000000, &options->every);
  if (code == 'l') return options->logs = start_log(optarg);
  if (code == 'p') return read_pages(options);
  if (code == 'D') return read_dpi(options);
  if (code == 'c') options->crops = optarg;
  if (code == 'j') return read_count("--jobs", JOB_LIMIT, &options->jobs);
  if (code == 'n') return read_count("--rounds", 100000, &options->rounds);
  if (code == 'P') return read_count("--max-pixels", 1 << 29, &options->max_pixels);
  if (code == 'B') options->decode_budget = optarg;
  if (code == 'd') options->device = optarg;
  if (code == 'b') options->budget = optarg;
  if (code == 'm') options->models = optarg;
  if (code == 'F') options->precision = optarg;
  if (code == 's') options->stats = optarg;
  if (code == 'M') options->metrics = optarg;
  if (code == 'T') options->trace = optarg;
  if (code == 'w') options->draw = optarg;
  options->encoded |= code == 'e';
  options->recursive |= code == 'r';
  options->text |= code == 't';
  options->dot |= code == 'g';
  options->json |= code == 'J';
  return true;
}

static int unknown_command(const char *name) {
  return complain("there is no command '%s'; see tarn --help", name);
}

static const command_t *find_command(const char *name) {
  const command_t *command = all_commands;
  while (command->name && strcmp(command->name, name) != 0) command++;
  return command->name ? command : NULL;
}

static int help(char **operands, size_t count) {
  const command_t *command = count ? find_command(operands[0]) : NULL;
  if (count && !command) return unknown_command(operands[0]);
  if (command) print_command_help(command);
  if (!command) print_help(stdout);
  return EXIT_SUCCESS;
}

static int dispatch(options_t *options, const bool *given, char **operands, size_t count) {
  if (given['v']) return printf("tarn %s\n", pipeline_version()) < 0;
  if (given['h']) return help(operands, count);
  if (!count) {
    print_help(stderr);
    return EXIT_CANNOT_START;
  }
  if (strcmp(operands[0], "help") == 0) return help(operands + 1, count - 1);
  const command_t *command = find_command(operands[0]);
  if (!command) return unknown_command(operands[0]);
  for (const option_t *option = all_options; option->name; option++) {
    if (!given[(int)option->code] || strchr(command->option_codes, option->code)) continue;
    return complain("--%s does not apply to %s", option->name, command->name);
  }
  if (count - 1 < command->fewest_operands || count - 1 > command->most_operands) {
    return complain("%s takes %s; see tarn %s --help", command->name, command->operands_in_words,
                    command->name);
  }
  if (count > 1) {
    options->subject = operands[1];
    options->inputs = operands + 2;
    options->input_count = count - 2;
  }
  options->takes_video = strchr(command->option_codes, 'E');
  return load_plugins(options) ? command->run(options) : EXIT_CANNOT_START;
}

/* Reports a bad option in place of getopt, which would print its control characters unescaped. */
static int refuse_option(int code, const char *word) {
  if (code == ':') return complain("%s needs a value; see tarn COMMAND --help", word);
  if (optopt && strncmp(word, "--", 2) != 0) {
    return complain("there is no option '-%c'; see tarn COMMAND --help", optopt);
  }
  return complain(
      "the option '%s' is unknown or ambiguous, or takes no value; see tarn COMMAND --help", word);
}

/* glibc reserves 64 MiB of addresses for each thread's arena, so under `ulimit -v` the jobs would
 * leave none for their images. */
static void spare_addresses(void) {
  struct rlimit addresses;
  if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
}

int main(int argc, char **argv) {
  spare_addresses();
  struct option long_options[CODE_LIMIT] = {0};
  for (size_t i = 0; all_options[i].name; i++) {
    const option_t *option = &all_options[i];
    long_options[i] = (struct option){option->name, option->argument != NULL, NULL, option->code};
  }
  options_t options = {.every = 1, .jobs = 1, .rounds = 5};
  bool given[CODE_LIMIT] = {0};
  for (int code; (code = getopt_long(argc, argv, ":hr", long_options, NULL)) != -1;) {
    if (code == '?' || code == ':') return refuse_option(code, argv[optind - 1]);
    if (!apply_option(code, &options)) return EXIT_CANNOT_START;
    given[code] = true;
  }
  const int status = dispatch(&options, given, argv + optind, argc - optind);
  if (fflush(stdout) != 0 || ferror(stdout)) return complain("cannot write the output");
  end_if_interrupted();
  return status;
}
