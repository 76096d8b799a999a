/* The names of Java's threads, and the holders of monitors and of java.util.concurrent's locks. */
#pragma once

#include "symbolize/threads/target.h"

extern const struct thread_reader java_thread_reader;
