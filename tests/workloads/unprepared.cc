/* The ways of unprepared.c that need C++. Most leave operator new from its handler. */
#include "unprepared.h"

#include <csetjmp>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <ucontext.h>

static volatile size_t too_much = SIZE_MAX / 4;
static void *volatile never;

WAY with_new(int count)
{
	const auto alignment = std::align_val_t(256);

	for (int i = 0; i < count; i += 4, rest()) {
		noted(operator new(100 + i), 100 + i, 1);
		operator delete[](noted(operator new[](300000), 300000, 0));
		operator delete(noted(operator new(50, std::nothrow), 50, 0), 50);
		operator delete(noted(operator new(512, alignment), 512, 0), alignment);
	}
}

WAY throwing(int count)
{
	for (int i = 0; i < count; i++, rest()) {
		try {
			never = operator new(too_much);
			abort();
		} catch (const std::bad_alloc &) {
			noted(operator new(700), 700, 1);
		}
	}
}

static jmp_buf landing;

WAY jumping(int count)
{
	std::set_new_handler([] { longjmp(landing, 1); });
	for (volatile int i = 0; i < count; i = i + 1, rest()) {
		if (!setjmp(landing)) {
			never = operator new(too_much);
			abort();
		}
		noted(malloc(800), 800, 1);
	}
	std::set_new_handler(nullptr);
}

static ucontext_t home, fibers[2];
static int current;

/* Each fiber is inside operator new while the other runs, and then returns from there. */
static void fiber_run()
{
	for (;;) {
		std::set_new_handler([] {
			swapcontext(&fibers[current], &home);
			std::set_new_handler(nullptr);
		});
		if (operator new(too_much, std::nothrow))
			abort();
	}
}

WAY switching(int count)
{
	static char stacks[2][256 * 1024];

	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		makecontext(&fibers[i], fiber_run, 0);
	}
	for (int i = 0; i < count; i++, rest()) {
		current = i % 2;
		swapcontext(&home, &fibers[current]);
		noted(malloc(900), 900, 1);
	}
	std::set_new_handler(nullptr);
}
