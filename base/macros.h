/* Small helpers that every layer uses. */
#pragma once

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define ROUND_UP(number, step) (((number) + (step)-1) / (step) * (step))

/* -1, 0 or 1, for sorting. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define _printf_(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A sanitizer's shadow memory counts as terabytes of data. gcc and clang announce one differently.
 */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SHADOW_MEMORY 1
#endif
#endif
