/* One kind of profile by service over a range of the history, as the JSON that views/web/chart.js
 * draws. */
#pragma once

#include "daemon/store/history.h"

/* The range is first cut to what the history covers. A window may take @limit bytes. */
void chart_write(int folder, enum kind kind, struct time_range range, size_t limit, FILE *out);
