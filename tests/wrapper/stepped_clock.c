/* For LD_PRELOAD: the wall clock is a year ahead while the file "ahead" exists, and a year behind
 * while "behind" does. The machine's own clock is not a test's to set. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    if (clock == CLOCK_REALTIME)
        time->tv_sec += 366 * 86400 * (!access("ahead", F_OK) - !access("behind", F_OK));
    return result;
}
