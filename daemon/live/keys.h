/* Turns the bytes from a terminal into keys. */
#pragma once

#include "base/vector.h"

/* Any other key is its byte. */
enum key {
	KEY_NONE = -1,
	KEY_REDRAW = '\f',
	KEY_TAB = '\t',
	KEY_ENTER = '\n',
	KEY_ESCAPE = 0x1b,
	KEY_BACKSPACE = 0x7f,
	KEY_UP = 0x100,
	KEY_DOWN,
	KEY_RIGHT,
	KEY_LEFT,
	KEY_HOME,
	KEY_END,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_BACK_TAB,
	KEY_UNKNOWN,
};

/*
 * Takes the first key off @typed. The start of an escape sequence stays there, and gives KEY_NONE,
 * until the rest has come or it @is_overdue.
 */
int key_take(struct buffer *typed, bool is_overdue);
