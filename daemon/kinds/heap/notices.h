/* Tells the user why a program's heap is not sampled. */
#pragma once

#include "bpf/abi/heap.h"
#include "daemon/common/counters.h"

/* Logs the first case of each cause. *@told is the status at the last call, or zeroed. */
void heap_status_report(const volatile struct heap_status *shared, struct heap_status *told,
			struct counters *counters);
