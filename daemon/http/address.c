#include "daemon/http/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define BACKLOG 64

bool address_parse(const char *text, struct address *ret)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	_cleanup_(freep) char *copy = xstrdup(text);
	char *port = strrchr(copy, ':');
	const char *host = copy;
	struct addrinfo *found;
	uint64_t number;

	if (!port || !text_to_u64(port + 1, &number) || number > UINT16_MAX)
		return false;
	*port++ = 0;
	if (*host == '[' && text_ends_with(host, "]")) {
		copy[strlen(host++) - 1] = 0;
	} else if (strchr(host, ':')) {
		return false;
	} else if (strcasecmp(host, "localhost") == 0) {
		host = "127.0.0.1";
	}
	if (getaddrinfo(*copy ? host : "::", port, &hints, &found))
		return false;
	*ret = (struct address){ .size = found->ai_addrlen, .is_any = !*copy };
	memcpy(&ret->storage, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

struct address address_in_folder(int folder, const char *name)
{
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	struct address address = { .size = sizeof(local) };

	snprintf(local.sun_path, sizeof(local.sun_path), "/proc/self/fd/%d/%s", folder, name);
	memcpy(&address.storage, &local, sizeof(local));
	return address;
}

/* For a host without IPv6. */
static int any_ipv4_listen(const struct address *address)
{
	struct address other = { .size = sizeof(struct sockaddr_in) };
	struct sockaddr_in6 wanted;

	memcpy(&wanted, &address->storage, sizeof(wanted));
	memcpy(&other.storage,
	       &(struct sockaddr_in){ .sin_family = AF_INET, .sin_port = wanted.sin6_port },
	       other.size);
	return address_listen(&other);
}

int address_listen(const struct address *address)
{
	_cleanup_(closep) int fd =
		socket(address->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return errno == EAFNOSUPPORT && address->is_any ? any_ipv4_listen(address) : -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (address->is_any)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, (const struct sockaddr *)&address->storage, address->size) ||
	    listen(fd, BACKLOG))
		return -errno;
	return take_fd(&fd);
}

char *address_of_socket(int socket)
{
	struct address address = { .size = sizeof(address.storage) };
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	if (getsockname(socket, (struct sockaddr *)&address.storage, &address.size) == 0)
		getnameinfo((struct sockaddr *)&address.storage, address.size, host, sizeof(host),
			    port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return xasprintf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}
