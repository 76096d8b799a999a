#include "base/hash.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>

#include "base/clock.h"

/* Written once, before main. */
static uint64_t secret[2];

__attribute__((constructor)) static void secret_init(void)
{
	if (getrandom(secret, sizeof(secret), GRND_NONBLOCK) != sizeof(secret))
		memcpy(secret, (const void *)getauxval(AT_RANDOM), sizeof(secret));
}

static uint64_t fold(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Loads up to 16 bytes into two words, which together with @size identify them. */
static void tail_load(uint64_t *words, const uint8_t *bytes, size_t size)
{
	uint32_t halves[2];

	if (size >= sizeof(*words)) {
		memcpy(&words[0], bytes, sizeof(*words));
		memcpy(&words[1], bytes + size - sizeof(*words), sizeof(*words));
	} else if (size >= sizeof(*halves)) {
		memcpy(&halves[0], bytes, sizeof(*halves));
		memcpy(&halves[1], bytes + size - sizeof(*halves), sizeof(*halves));
		words[0] = halves[0] | (uint64_t)halves[1] << 32;
		words[1] = 0;
	} else {
		words[0] = size ? bytes[0] | bytes[size / 2] << 8 | bytes[size - 1] << 16 : 0;
		words[1] = 0;
	}
}

uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t hash = secret[0] + size * secret[1];
	uint64_t words[2];

	for (; size > sizeof(words); bytes += sizeof(words), size -= sizeof(words)) {
		memcpy(words, bytes, sizeof(words));
		hash = fold(words[0] ^ secret[1], words[1] ^ hash);
	}
	tail_load(words, bytes, size);
	return fold(fold(words[0] ^ secret[1], words[1] ^ hash), 0x9e3779b97f4a7c15);
}

uint64_t hash_jitter(uint64_t limit)
{
	uint64_t now = clock_now();

	return limit ? hash_bytes(&now, sizeof(now)) % limit : 0;
}
