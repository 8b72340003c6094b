/* Preloaded: kills the process at a chosen one of its calls that change a file.
   A count, unlike a timer, is repeatable and finds the narrow gaps inside a commit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

long calls, stop_at = -1;

typedef long word;
#define COUNTED(name)                                                         \
    word counted_##name(word, word, word, word, word) __asm__(#name);         \
    word counted_##name(word a, word b, word c, word d, word e) {             \
        word (*real)(word, word, word, word, word) = dlsym(RTLD_NEXT, #name); \
        if (++calls == stop_at)                                               \
            kill(getpid(), SIGKILL);                                          \
        return real(a, b, c, d, e);                                           \
    }

COUNTED(write)
COUNTED(pwrite64)
COUNTED(ftruncate64)
COUNTED(fsync)
COUNTED(fdatasync)
COUNTED(mkdir)
COUNTED(link)
COUNTED(linkat)
COUNTED(rename)
COUNTED(renameat)
COUNTED(unlink)
COUNTED(unlinkat)
