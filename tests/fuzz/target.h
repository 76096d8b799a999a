/* What the libFuzzer targets share. seeds.py gives each its seeds. */
#pragma once

#include "base/alloc.h"
#include "tests/support/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
