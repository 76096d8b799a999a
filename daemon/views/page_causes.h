/* The causes of a difference, as the JSON that web/causes.js shows. */
#pragma once

#include "daemon/views/formats.h"

/* Writes null for a profile that is no difference. */
void page_causes_write(const struct profile *profile, struct view *view, FILE *out);
