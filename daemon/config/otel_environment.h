/* OpenTelemetry's OTEL_EXPORTER_OTLP_* variables, which fill in what the options leave open. */
#pragma once

#include "daemon/config/options.h"

/* Does nothing unless the options have chosen OTLP. A bad value is refused in @options. */
void otel_environment_read(struct options *options);
