/*
 * Forks while other threads call tb_init and make their first probes. Every child must get its answer.
 *
 *   forks TABLES ROUNDS
 *
 * What a library sets up once for a process is set up at the start, so each round is a new process.
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tbprobe.h>

enum { CHILDREN = 8, PATIENCE_SECONDS = 60 };

static const char *tables;

/* White has a king on g6 and a rook or a queen on a1, and Black a king on h8. */
static bool wins(bool has_rook) {
    const uint64_t a1 = 1, g6 = a1 << 46, h8 = a1 << 63;
    const uint64_t queens = has_rook ? 0 : a1, rooks = has_rook ? a1 : 0;
    return tb_probe_wdl(g6 | a1, h8, g6 | h8, queens, rooks, 0, 0, 0, 0, 0, 0, false) == TB_LOSS;
}

static void *probe(void *has_rook) {
    wins(has_rook != NULL);
    return has_rook;
}

/* Threads come and go, and so do the library's. */
static void *keep_busy(void *unused) {
    while (tb_init(tables)) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, probe, i % 2 ? threads : NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    return unused;
}

static bool all_children_succeed(void) {
    int status;
    bool all = true;
    while (wait(&status) > 0) all &= status == 0;
    return all;
}

static bool run_round(int round) {
    pthread_t busy;
    pthread_create(&busy, NULL, keep_busy, NULL);
    /* Over the rounds, the forks fall on every moment of the first few milliseconds. */
    usleep(round * 37 % 4000);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            alarm(PATIENCE_SECONDS);
            _exit(!((wins(true) || tb_init(tables)) && wins(true) && wins(false)));
        }
    }
    return all_children_succeed();
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    tables = argv[1];
    for (int round = 0; round < atoi(argv[2]); round++) {
        if (fork() == 0) _exit(!run_round(round));
        if (!all_children_succeed()) {
            fprintf(stderr, "a child hung or failed in round %d\n", round);
            return 1;
        }
    }
    return 0;
}
