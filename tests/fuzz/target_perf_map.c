#include "tests/fuzz/jit_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	log_fuzz(data, size, JIT_PERF_MAP);
	return 0;
}
