/* Sockets to listen on. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

struct address {
	struct sockaddr_storage storage;
	socklen_t size;
	bool is_any;
};

/* IP:PORT, [IP]:PORT, localhost:PORT, or :PORT for every interface. No name is looked up. */
bool address_parse(const char *text, struct address *ret);

/* The socket called @name in a folder, however long the folder's path. */
struct address address_in_folder(int folder, const char *name);

/* Returns a descriptor, or a negative errno. */
int address_listen(const struct address *address);

/* IP:PORT of a socket, to be freed. */
char *address_of_socket(int socket);
