/* The shortening of names. libiberty's demangler is left out: the sandbox answers for it. */
#include "symbolize/names/demangle.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(vector_freep) struct buffer text = {}, name = {};

	vector_push(&text, 'a');
	buffer_append(&text, data, size);
	demangle(buffer_string(&text), DEMANGLE_SHORT, &name);
	REQUIRE(name.count && name.count <= text.count);
	demangle_go(buffer_string(&text), DEMANGLE_SHORT, &name);
	REQUIRE(name.count <= text.count + 3);
	return 0;
}
