/*
 * Finds an allocator's functions in the ways that go round a preloaded library. Built with
 * -DPLUGIN, it is the library that it loads.
 *
 * Usage: binding probe PLUGIN NAME... | deep PLUGIN | handle
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COPIES 2000
#define KEPT (3 << 20)

void *volatile kept;

/* libc allocates each copy, whatever the caller binds to. */
static void copies_make_and_free(void (*release)(void *))
{
	static char text[50000], *copies[COPIES];

	memset(text, 'x', sizeof(text) - 1);
	for (size_t i = 0; i < COPIES; i++)
		copies[i] = strdup(text);
	for (size_t i = 0; i < COPIES; i++)
		release(copies[i]);
}

#ifdef PLUGIN
void *own_new(size_t size) __asm__("_Znwm");

void *own_new(size_t size)
{
	puts("the plugin's own new");
	return malloc(size);
}

void plugin_work(void)
{
	void *(*volatile allocate)(size_t) = own_new;

	copies_make_and_free(free);
	free(allocate(1));
	kept = malloc(KEPT);
}
#else
extern char weak_mallocx __asm__("mallocx") __attribute__((weak));
extern char weak_new __asm__("_Znwm") __attribute__((weak));

static void plugin_run(const char *path, int flags)
{
	((void (*)(void))dlsym(dlopen(path, RTLD_NOW | flags), "plugin_work"))();
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[1], "deep") == 0) {
		plugin_run(arguments[2], RTLD_DEEPBIND);
	} else if (strcmp(arguments[1], "handle") == 0) {
		copies_make_and_free(dlsym(dlopen("libc.so.6", RTLD_NOW), "free"));
	} else {
		printf("weak %d %d\n", &weak_mallocx != NULL, &weak_new != NULL);
		for (int i = 3; i < count; i++)
			printf("%s %d\n", arguments[i], dlsym(RTLD_DEFAULT, arguments[i]) != NULL);
		plugin_run(arguments[2], 0);
	}
	return 0;
}
#endif
