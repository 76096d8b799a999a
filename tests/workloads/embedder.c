/* Usage: embedder LIBRARY ARGUMENT...   Runs a libpython or a libruby as its own program would. */
#include <dlfcn.h>
#include <stdio.h>

static int ruby_main(void *library, int argc, char **argv)
{
	void (*init_stack)(void *) = dlsym(library, "ruby_init_stack");
	void (*init)(void) = dlsym(library, "ruby_init");
	void *(*parse)(int, char **) = dlsym(library, "ruby_options");
	int (*run)(void *) = dlsym(library, "ruby_run_node");
	long top;

	init_stack(&top);
	init();
	return run(parse(argc, argv));
}

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	int (*python_main)(int, char **);

	if (!library) {
		puts(dlerror());
		return 1;
	}
	argv[1] = argv[0];
	python_main = dlsym(library, "Py_BytesMain");
	if (python_main)
		return python_main(argc - 1, argv + 1) != 0;
	return ruby_main(library, argc - 1, argv + 1) != 0;
}
