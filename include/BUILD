exports_files(["tarn/pipeline.h"])

cc_library(
    name = "public_header",
    hdrs = glob(["tarn/*.h"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)
