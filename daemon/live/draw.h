/* Lays the browser out for its terminal. */
#pragma once

#include "daemon/live/browser.h"

/* Returns the screen's lines, to be freed. @notice is NULL, or any bytes to show above the keys. */
char *browser_draw(struct browser *browser, const char *notice);
