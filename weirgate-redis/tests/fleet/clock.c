/* Preloaded into a server, this adds the seconds in the file $CLOCK_OFFSET to its wall clock.
 * libfaketime cannot do so, as it hangs beside the jemalloc that Redis is built with. */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int gettimeofday(struct timeval *restrict time, void *restrict zone) {
    char text[32] = {0};
    struct timespec now;
    int file = open(getenv("CLOCK_OFFSET"), O_RDONLY);
    long offset = read(file, text, sizeof text - 1) > 0 ? atol(text) : 0;
    close(file);
    clock_gettime(CLOCK_REALTIME, &now);
    time->tv_sec = now.tv_sec + offset;
    time->tv_usec = now.tv_nsec / 1000;
    return 0;
}
