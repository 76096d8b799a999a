/* CPython keeps small objects in arenas that it maps itself, out of sight of malloc. */
#pragma once

#pragma GCC visibility push(hidden)

/* If the environment asks for it, has a CPython that has yet to start allocate with malloc. */
void python_use_malloc(void);

#pragma GCC visibility pop
