// Preloaded into Redis, this sets its wall clock off by the seconds that are
// stored, as a native 64-bit integer, in the file that SKEW_FILE names.
// libfaketime cannot: it clashes with the allocator that Redis ships.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static volatile int64_t *skew;

__attribute__((constructor)) static void map_skew(void) {
	skew = mmap(NULL, sizeof *skew, PROT_READ, MAP_SHARED, open(getenv("SKEW_FILE"), O_RDONLY), 0);
}

int gettimeofday(struct timeval *restrict tv, void *restrict zone) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	tv->tv_sec = now.tv_sec + (skew ? *skew : 0);
	tv->tv_usec = now.tv_nsec / 1000;
	return 0;
}
