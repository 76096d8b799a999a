/* CPU time. A sample stands for its timer's period, and nothing outlasts a window. */
#include "daemon/kinds/kind.h"

const struct kind_ops cpu_ops = {};
