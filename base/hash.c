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

uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *bytes = data;
	uint64_t hash = secret[0] + size;
	uint64_t words[2];

	for (; size > sizeof(words); bytes += sizeof(words), size -= sizeof(words)) {
		memcpy(words, bytes, sizeof(words));
		hash = fold(words[0] ^ secret[1], words[1] ^ hash);
	}
	words[0] = words[1] = 0;
	if (size)
		memcpy(words, bytes, size);
	return fold(fold(words[0] ^ secret[1], words[1] ^ hash), 0x9e3779b97f4a7c15);
}

uint64_t hash_jitter(uint64_t limit)
{
	uint64_t now = clock_now();

	return limit ? hash_bytes(&now, sizeof(now)) % limit : 0;
}
