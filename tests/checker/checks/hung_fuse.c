/* Usage: hung_fuse DIR FLAG
 *
 * Mounts a FUSE file system that takes every request and answers none, and returns. Whoever waits
 * for it ignores even KILL. After a minute it makes the file FLAG, and lets them all go. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *flag;

static void let_go(int signal) {
    creat(flag, 0644);
    _exit(signal);
}

int main(int argc, char **argv) {
    char options[80];
    int fuse = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", fuse);
    if (argc != 3 || mount("hung", argv[1], "fuse", 0, options) != 0) {
        perror("hung_fuse");
        return 1;
    }
    if (fork() != 0)
        return 0;
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    flag = argv[2];
    signal(SIGALRM, let_go);
    alarm(60);

    static union {
        struct fuse_in_header header;
        char bytes[1 << 20];
    } request;
    while (read(fuse, &request, sizeof request) > 0) {
        struct {
            struct fuse_out_header header;
            struct fuse_init_out init;
        } reply = {
            {.len = sizeof reply, .unique = request.header.unique},
            {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = 4096},
        };
        if (request.header.opcode == FUSE_INIT && write(fuse, &reply, sizeof reply) < 0)
            break;
    }
    return 1;
}
