/* A service that does what its arguments say, one step an argument, and then waits for ever.
 *
 * It is C because a test of signal state needs a program whose runtime leaves that state alone.
 * One script serves wrapped and unwrapped: health is told both to NOTIFY_SOCKET, if there is one,
 * and by the file "healthy" in the working directory.
 *
 *   ready, sick      become healthy and feed the watchdog; stop that
 *   quiet            stay healthy, but feed the watchdog no more
 *   notify:TEXT      send TEXT, where | is a line feed and ~XX a byte
 *   pad:N            send READY=1 in a datagram of N bytes
 *   mainpid          name the last forked child as the main process
 *   barrier          send BARRIER=1 and wait until the manager lets go of it
 *   catch:SIG        hold SIG for a later await; ignore:SIG and raise:SIG do as they say
 *   await:SIG        wait for SIG, and print "got SIG" and any queued value
 *   await-file:NAME  wait until NAME exists
 *   fork ... end     the steps between run in a child
 *   starve:LIMIT     set the parent's NPROC or NOFILE limit to 0; relieve:LIMIT undoes that
 *   exec             the remaining arguments are a command
 *   say:TEXT, sleep:MS, touch:NAME, rm:NAME, setsid, exit:N
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { TICK_MS = 20, TICKS_PER_PING = 5, BAD_SCRIPT = 99 };

static int feeding;

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "puppet: cannot do %s\n", what);
    _exit(BAD_SCRIPT);
}

static int signal_number(const char *name) {
#define NAMED(sig) if (!strcmp(name, #sig)) return SIG##sig;
    NAMED(HUP) NAMED(INT) NAMED(QUIT) NAMED(ILL) NAMED(ABRT) NAMED(BUS) NAMED(FPE) NAMED(KILL)
    NAMED(USR1) NAMED(SEGV) NAMED(USR2) NAMED(PIPE) NAMED(ALRM) NAMED(TERM) NAMED(CONT) NAMED(STOP)
    NAMED(TSTP) NAMED(WINCH) NAMED(PWR) NAMED(RTMIN) NAMED(RTMAX) NAMED(CHLD)
    if (atoi(name)) return atoi(name);
    fail(name);
}

static sigset_t set_of(const char *name) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number(name));
    return set;
}

static void send_datagram(const char *bytes, size_t length, int attached) {
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    if (!path) return;
    strncpy(to.sun_path, path, sizeof to.sun_path - 1);
    if (path[0] == '@') to.sun_path[0] = 0;

    union { struct cmsghdr header; char space[CMSG_SPACE(sizeof(int))]; } rights = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &attached, sizeof attached);
    struct msghdr message = {
        .msg_name = &to, .msg_namelen = offsetof(struct sockaddr_un, sun_path) + strlen(path),
        .msg_iov = &(struct iovec){(void *)bytes, length}, .msg_iovlen = 1,
        .msg_control = &rights, .msg_controllen = attached < 0 ? 0 : sizeof rights};
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (sendmsg(fd, &message, 0) < 0) fail("sendmsg");
    close(fd);
}

static void notify(const char *text) {
    char bytes[1024];
    size_t length = 0;
    for (; *text && length < sizeof bytes; text++) {
        unsigned byte = *text == '|' ? '\n' : *text;
        if (byte == '~' && sscanf(text + 1, "%2x", &byte) == 1) text += 2;
        bytes[length++] = (char)byte;
    }
    send_datagram(bytes, length, -1);
}

/* Lets a moment pass. True if one of `wanted` arrived in it. */
static int tick(const sigset_t *wanted, siginfo_t *info) {
    static unsigned ticks;
    static const sigset_t none;
    if (feeding && ticks++ % TICKS_PER_PING == 0) notify("WATCHDOG=1");
    return sigtimedwait(wanted ? wanted : &none, info, &(struct timespec){0, TICK_MS * 1000000}) > 0;
}

static void await(const char *name) {
    sigset_t set = set_of(name);
    siginfo_t info;
    while (!tick(&set, &info)) {}
    dprintf(1, info.si_code == SI_QUEUE ? "got %s %d\n" : "got %s\n", name, info.si_value.sival_int);
}

static void touch(const char *name) {
    if (close(open(name, O_WRONLY | O_CREAT, 0644)) < 0) fail(name);
}

static void die_of(const char *name) {
    sigset_t set = set_of(name);
    signal(signal_number(name), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(signal_number(name));
}

static void limit_parent(const char *name, int to_nothing) {
    int resource = strcmp(name, "NPROC") ? RLIMIT_NOFILE : RLIMIT_NPROC;
    struct rlimit limit;
    getrlimit(resource, &limit);
    if (to_nothing) limit.rlim_cur = 0;
    if (prlimit(getppid(), resource, &limit, NULL) < 0) fail("prlimit");
}

int main(int count, char **steps) {
    pid_t child = 0;
    /* Whether a core is written depends on the host, and changes systemd's Result=. */
    prctl(PR_SET_DUMPABLE, 0);
    for (int at = 1; at < count; at++) {
        char *value = strdup(steps[at]);
        const char *step = strsep(&value, ":");
#define IS(name) (!strcmp(step, name))
        if (IS("ready")) { touch("healthy"); notify("READY=1"); feeding = 1; }
        else if (IS("sick")) { unlink("healthy"); feeding = 0; }
        else if (IS("quiet")) feeding = 0;
        else if (IS("notify")) notify(value);
        else if (IS("pad")) {
            static char bytes[8192];
            memset(bytes, '\n', sizeof bytes);
            send_datagram(memcpy(bytes, "READY=1", 7), atoi(value), -1);
        } else if (IS("mainpid")) {
            char text[32];
            snprintf(text, sizeof text, "MAINPID=%d", child);
            notify(text);
        } else if (IS("barrier")) {
            int ends[2];
            char byte;
            if (pipe(ends) < 0) fail(step);
            send_datagram("BARRIER=1", 9, ends[1]);
            close(ends[1]);
            if (read(ends[0], &byte, 1) != 0) fail(step);
        } else if (IS("catch")) { sigset_t set = set_of(value); sigprocmask(SIG_BLOCK, &set, NULL); }
        else if (IS("ignore")) signal(signal_number(value), SIG_IGN);
        else if (IS("raise")) die_of(value);
        else if (IS("starve")) limit_parent(value, 1);
        else if (IS("relieve")) limit_parent(value, 0);
        else if (IS("await")) await(value);
        else if (IS("await-file")) { while (access(value, F_OK) < 0) tick(NULL, NULL); }
        else if (IS("fork")) {
            if ((child = fork()) < 0) fail(step);
            if (child == 0) feeding = 0;
            else while (at < count && strcmp(steps[at], "end")) at++;
        } else if (IS("end")) break;
        else if (IS("say")) dprintf(1, "%s\n", value);
        else if (IS("sleep")) { for (int left = atoi(value); left > 0; left -= TICK_MS) tick(NULL, NULL); }
        else if (IS("touch")) touch(value);
        else if (IS("rm")) unlink(value);
        else if (IS("setsid")) setsid();
        else if (IS("exec")) { execvp(steps[at + 1], steps + at + 1); fail(step); }
        else if (IS("exit")) return atoi(value);
        else fail(step);
    }
    while (feeding) tick(NULL, NULL);
    for (;;) pause();
}
