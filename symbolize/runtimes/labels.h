/* Finds where a file's code keeps threads' labels: OpenTelemetry's context, or Go's labels. */
#pragma once

#include "bpf/abi/label_source.h"
#include "symbolize/elf/elf_file.h"

/* @place is an address in the file. The kind is LABELS_NONE if the file has no labels. */
struct label_source label_source_find(struct elf_file *file);
