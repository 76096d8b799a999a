/* Tells from its contents whether a file holds an interpreter, and learns what a walk needs. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/runtimes/runtime_facts.h"

/* @facts starts zeroed. */
void runtime_recognise(struct elf_file *file, struct runtime_facts *facts);

/* Each returns whether the file is of its kind, and sets is_known if it can be walked. */
#define RUNTIME_RECOGNISER(kind, name, ...) \
	bool name##_recognise(struct elf_file *file, struct runtime_facts *facts);

RUNTIMES(RUNTIME_RECOGNISER)
