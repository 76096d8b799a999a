/* Finds where a file's code keeps the labels of threads: OpenTelemetry's context, or Go's labels.
 */
#pragma once

#include "bpf/abi/label_source.h"
#include "symbolize/elf/elf_file.h"

/* A slot's place is one of the file's own addresses. It has no kind if there is none. */
struct label_source label_source_find(struct elf_file *file);
