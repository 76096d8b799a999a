/* Tells the user why a program's heap is not sampled. */
#pragma once

#include "bpf/abi/heap.h"
#include "daemon/common/counters.h"

/* Logs the first case of each cause. *@told is the news of the last call, or zeroed. */
void heap_news_tell(const volatile struct heap_news *shared, struct heap_news *told,
		    struct counters *counters);
