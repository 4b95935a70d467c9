/* The least that a dynamically linked program can do for an HTTP check, as a yardstick.
 *
 *   floor PORT    checks 127.0.0.1:PORT/ok once; with $NOTIFY_SOCKET, every WATCHDOG_USEC/2
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static int healthy(int port) {
    static const char request[] = "GET /ok HTTP/1.0\r\n\r\n";
    struct sockaddr_in server = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    char reply[1024];
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int passed = connect(fd, (struct sockaddr *)&server, sizeof server) == 0 &&
                 write(fd, request, sizeof request - 1) > 0 &&
                 read(fd, reply, sizeof reply) > 9 && reply[9] == '2';
    close(fd);
    return passed;
}

int main(int argc, char **argv) {
    int port = argc > 1 ? atoi(argv[1]) : 0;
    const char *path = getenv("NOTIFY_SOCKET"), *watchdog = getenv("WATCHDOG_USEC");
    if (!path || !watchdog)
        return !healthy(port);

    struct sockaddr_un manager = {AF_UNIX};
    strncpy(manager.sun_path, path, sizeof manager.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    for (;; usleep(atoi(watchdog) / 2))
        if (healthy(port))
            sendto(fd, "WATCHDOG=1", 10, 0, (struct sockaddr *)&manager, sizeof manager);
}
