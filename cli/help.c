/* The commands and their options, and the help that is made from those two tables. */
#include <string.h>

#include "cli/cli.h"

const option_t all_options[] = {
    {"device", 'd', "auto|cpu|cuda:N", "Where to run (default: the GPU if there is one)"},
    {"budget", 'b', "SIZE", "The most that the pool may hold, such as 512MiB"},
    {"decode-budget", 'B', "SIZE", "The most host memory for images (default: half of it)"},
    {"max-pixels", 'P', "N", "Refuse an image of more pixels (default: 268435456)"},
    {"models", 'm', "DIR", "Where models are (default: $TARN_MODELS, else the user's cache)"},
    {"precision", 'F', "fp32|tf32|fp16", "Run every model in this, whatever the config says"},
    {"plugin", 'L', "FILE", "Load a shared library of steps (may be repeated)"},
    {"jobs", 'j', "N", "Requests at a time (default: 1)"},
    {"recursive", 'r', NULL, "Also read a folder's subfolders; -r for short"},
    {"pages", 'p', "LIST", "Read only these pages of each file, such as 1,3-5,8-"},
    {"dpi", 'D', "N", "Dots an inch at which to draw a PDF (default: 200)"},
    {"every", 'E', "N", "Read only every Nth frame of a video (default: 1)"},
    {"set", 'S', "STEP.SETTING=VALUE", "Change a step's setting (may be repeated)"},
    {"output", 'o', "NAME", "Compute only this output (may be repeated)"},
    {"gallery", 'G', "STEP=FILE.npy", "Replace a match step's gallery; ids in FILE.txt"},
    {"text", 't', NULL, "Print the text alone, then the memory accounts"},
    {"draw", 'w', "DIR", "Write an SVG of each input with its boxes and text"},
    {"crops", 'c', "DIR", "Write outputs of pixels as PNG files, not into the JSON"},
    {"rounds", 'n', "N", "Timed passes over the inputs (default: 5)"},
    {"encoded", 'e', NULL, "Time from the bytes of each image's file"},
    {"stats", 's', "FILE", "Write the memory accounts as JSON"},
    {"metrics", 'M', "FILE", "Write the metrics as Prometheus text"},
    {"trace", 'T', "FILE", "Write a timeline of steps and memory, for ui.perfetto.dev"},
    {"log", 'l', "LEVEL", "Print the library's log: debug, info, warning or error"},
    {"dot", 'g', NULL, "Print the graph, with shapes and conditions, for Graphviz"},
    {"json", 'J', NULL, "Print JSON"},
    {"help", 'h'},
    {"version", 'v'},
    {0},
};

#define ABOUT_INPUTS                                                                              \
  "An INPUT is a JPEG, PNG, BMP, TIFF, WebP, GIF, HEIC, AVIF or PDF, or a .npy for a tensor or\n" \
  "boxes. A folder stands for such files in it, and - for standard input. Where the config has\n" \
  "several inputs it is NAME=PATH,NAME=PATH. Each page of a TIFF or PDF is a request.\n"

#define ABOUT_VIDEO                     \
  "Or it is a video: " VIDEO_CONTAINERS \
  ".\n"                                 \
  "Each frame is a request, and each file a sequence. Several files are read side by side.\n"

const command_t all_commands[] = {
    {"run", command_run, "dbBPmFLjrpDESoGtwcsMTl", 2, SIZE_MAX, "CONFIG INPUT...",
     "a config and at least one input",
     "Print one JSON line for each input, page or frame, in order", ABOUT_INPUTS ABOUT_VIDEO,
     "  tarn run configs/ocr.yaml scan.jpg --text\n"
     "  tarn run configs/ocr.yaml -r scans/ --jobs 4 --draw pictures > lines.jsonl\n"
     "  tarn run configs/ocr.yaml report.pdf --pages 1-3 --dpi 300\n"
     "  tarn run configs/camera.yaml door.mp4 yard.mkv --every 2 --jobs 4\n"
     "  tarn run embed.yaml ids=ids.npy,mask=mask.npy\n"},
    {"check", command_check, "dbmLlgJ", 1, 2, "CONFIG [INPUT]", "one config and at most one input",
     "Check a config, and print each model's memory need",
     "With an INPUT, as for tarn run, it prints instead what each precision would gain, and how "
     "far\n"
     "it moves the outputs.\n",
     "  tarn check configs/ocr.yaml --budget 256MiB\n"
     "  tarn check configs/ocr.yaml scan.jpg\n"
     "  tarn check configs/ocr.yaml --dot | dot -Tsvg > graph.svg\n"},
    {"inspect", command_inspect, "J", 1, 1, "MODEL.onnx", "one model",
     "Print a model's ports, metadata, unsupported operators and plan", NULL,
     "  tarn inspect detector.onnx\n"},
    {"bench", command_bench, "dbBPmFLjrpDSoGnesMTlJ", 2, SIZE_MAX, "CONFIG INPUT...",
     "a config and at least one input", "Time the pipeline, from decoded pixels to outputs",
     ABOUT_INPUTS,
     "  tarn bench configs/ocr.yaml scans/ --jobs 8\n"
     "  tarn bench configs/ocr.yaml scan.jpg --rounds 20 --trace trace.json\n"},
    {"doctor", command_doctor, "mJ", 0, 0, "", "no operands",
     "Say which driver, libraries and GPUs are here, and what is missing",
     "It exits with 1 if something that ought to work here does not.\n", "  tarn doctor\n"},
    {"schema", command_schema, "L", 0, 0, "", "no operands",
     "Print the JSON Schema of configs, for an editor",
     "An editor that uses yaml-language-server reads it if a config starts with\n"
     "  # yaml-language-server: $schema=tarn.schema.json\n",
     "  tarn schema > tarn.schema.json\n"},
    {"init", command_init, "", 1, 1, "MODEL.onnx", "one model",
     "Print a starting config for a model, with each guess marked",
     "It is made from the model's ports and metadata. Each guess has a comment that starts with\n"
     "GUESS; check those against the code that the model came with.\n",
     "  tarn init detector.onnx > detector.yaml\n"},
    {0},
};

static void print_option(FILE *file, const option_t *option) {
  const int width =
      fprintf(file, "  --%s %s", option->name, option->argument ? option->argument : "");
  fprintf(file, "%*s%s\n", 30 - width, "", option->help);
}

void print_command_help(const command_t *command) {
  printf("Usage: tarn %s%s%s%s\n\n%s.\n", command->name, *command->operands ? " " : "",
         command->operands, *command->option_codes ? " [OPTION...]" : "", command->summary);
  if (command->details) printf("\n%s", command->details);
  if (*command->option_codes) puts("\nOptions:");
  for (const option_t *option = all_options; option->name; option++) {
    if (strchr(command->option_codes, option->code)) print_option(stdout, option);
  }
  printf("\nExamples:\n%s", command->examples);
}

void print_help(FILE *file) {
  fputs("Tarn runs a YAML graph of ONNX models on a GPU or the CPU.\n\nUsage:\n", file);
  for (const command_t *command = all_commands; command->name; command++) {
    const int width = fprintf(file, "  tarn %s %s", command->name, command->operands);
    fprintf(file, "%*s%s\n", 30 - width, "", command->summary);
  }
  fputs(
      "  tarn COMMAND --help         Print the options that apply to it, and more examples\n"
      "  tarn --version\n\n" ABOUT_INPUTS ABOUT_VIDEO "\nOptions:\n",
      file);
  for (const option_t *option = all_options; option->help; option++) print_option(file, option);
  fputs("\nExamples:\n", file);
  for (const command_t *command = all_commands; command->name; command++) {
    fprintf(file, "%.*s\n", (int)strcspn(command->examples, "\n"), command->examples);
  }
  fputs("\nExit status: 0; 1 if an input failed; 2 for bad usage, a bad config or a bad model.\n",
        file);
}
