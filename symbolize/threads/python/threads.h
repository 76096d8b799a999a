/* The names that the module threading gives, and the holders of its locks. */
#pragma once

#include "symbolize/threads/target.h"

extern const struct thread_reader python_thread_reader;
