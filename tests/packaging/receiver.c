/* receiver PORT: accepts every POST on loopback, and keeps each request as a numbered file. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "../workloads/burn.h"

#define LENGTH_HEADER "Content-Length:"

static void request_keep(int client, int number)
{
	static const char answer[] =
		"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
	FILE *in = fdopen(client, "r"), *out = fopen(".partial", "w");
	char line[4096];
	long left = -1;

	CHECK(in && out);
	while (fgets(line, sizeof(line), in) && fputs(line, out) >= 0 && line[0] != '\r')
		if (strncasecmp(line, LENGTH_HEADER, strlen(LENGTH_HEADER)) == 0)
			left = strtol(line + strlen(LENGTH_HEADER), NULL, 10);
	for (int byte; left > 0 && (byte = getc(in)) != EOF; left--)
		putc(byte, out);
	CHECK(fclose(out) == 0);
	snprintf(line, sizeof(line), "%06d", number);
	if (left == 0 && rename(".partial", line) == 0)
		send(client, answer, strlen(answer), MSG_NOSIGNAL);
	fclose(in);
}

int main(int count, char **arguments)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int server = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(count == 2 && server >= 0);
	address.sin_port = htons(strtol(arguments[1], NULL, 10));
	CHECK(bind(server, (struct sockaddr *)&address, sizeof(address)) == 0);
	CHECK(listen(server, 16) == 0);
	for (int number = 0;; number++) {
		int client = accept(server, NULL, NULL);

		CHECK(client >= 0);
		request_keep(client, number);
	}
}
