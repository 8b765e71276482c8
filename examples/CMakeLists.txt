# Built so that the compiler's warnings and the linter see it.
assay_library(example MODULE SOURCES plugin.c PRIVATE m)
target_include_directories(assay_example PRIVATE ${PROJECT_SOURCE_DIR}/include)
