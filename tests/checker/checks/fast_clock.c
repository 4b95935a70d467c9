/* For LD_PRELOAD: the monotonic clock is ahead by as many minutes as /fake/minutes has bytes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/stat.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    struct stat file;
    if (clock == CLOCK_MONOTONIC && stat("/fake/minutes", &file) == 0)
        time->tv_sec += 60 * file.st_size;
    return result;
}
