#include "base/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const struct buffer *bytes, struct buffer *out)
{
	for (size_t at = 0; at < bytes->count; at += 3) {
		size_t count = MIN(bytes->count - at, 3);
		uint32_t bits = 0;

		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)bytes->items[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			vector_push(out, i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
	}
}

void base64_decode(const char *text, struct buffer *out)
{
	uint32_t bits = 0, count = 0;

	for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
		bits = bits << 6 | (digit - digits);
		count += 6;
		if (count >= 8)
			vector_push(out, bits >> (count -= 8));
	}
}
