#include <zlib.h>

#include "daemon/store/position.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(vector_freep) struct buffer text = {}, first = {}, second = {};
	_cleanup_(position_deinit) struct position position = {}, again = {};

	buffer_append(&text, data, size);
	buffer_printf(&text, "end %08lx\n", crc32_z(0, data, size));
	if (!position_parse(buffer_string(&text), &position))
		return 0;
	position_format(&position, &first);
	REQUIRE(position_parse(buffer_string(&first), &again));
	position_format(&again, &second);
	REQUIRE(strcmp(buffer_string(&first), buffer_string(&second)) == 0);
	return 0;
}
