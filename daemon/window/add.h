/* Adds finished samples to a window, with the values and labels of its kind. */
#pragma once

#include "daemon/window/window.h"

void window_add(struct window *window, const struct finished_sample *finished);
void window_add_lost(struct window *window, struct lost_samples lost);

/* Whether its sums have room for @amount. A program may claim anything. */
bool window_admits(struct window *window, struct heap_amount amount);
