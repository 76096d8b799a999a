/* Turns a frame of compiled code into the frames of the calls that are inlined there. */
#pragma once

#include "daemon/host/runtimes/definitions.h"
#include "daemon/kernel/sample.h"

/* Replaces each site and each place in code among the sample's interpreted frames. */
void definitions_expand(const struct definitions *definitions, struct sample *sample);
