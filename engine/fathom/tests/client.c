/*
 * A program written for Fathom. It prints every constant and size in the header, and some probes.
 * Built against Fathom's header and library, and against ours, it must print the same.
 *
 *   client TABLES
 */

#include <stddef.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tbprobe.h>

#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))
#define SHOW_FIELD(field)                      \
    SHOW(TB_RESULT_##field##_MASK);            \
    SHOW(TB_RESULT_##field##_SHIFT);           \
    SHOW(TB_GET_##field(0x9ABCDEF1u));         \
    SHOW(TB_SET_##field(0x9ABCDEF1u, 0x5432u))

/* White has a king on g6 and one more piece on a1, and Black a king on h8. */
#define A1 UINT64_C(1)
#define G6 (A1 << 46)
#define H8 (A1 << 63)
#define ROOK G6 | A1, H8, G6 | H8, 0, A1, 0, 0, 0
#define KNIGHT G6 | A1, H8, G6 | H8, 0, 0, 0, A1, 0

static void show_header(void) {
    SHOW(TB_MAX_MOVES), SHOW(TB_MAX_CAPTURES), SHOW(TB_MAX_PLY), SHOW(TB_MAX_MATE_PLY);
    SHOW(TB_CASTLING_K), SHOW(TB_CASTLING_Q), SHOW(TB_CASTLING_k), SHOW(TB_CASTLING_q);
    SHOW(TB_LOSS), SHOW(TB_BLESSED_LOSS), SHOW(TB_DRAW), SHOW(TB_CURSED_WIN), SHOW(TB_WIN);
    SHOW(TB_PROMOTES_NONE), SHOW(TB_PROMOTES_QUEEN), SHOW(TB_PROMOTES_ROOK);
    SHOW(TB_PROMOTES_BISHOP), SHOW(TB_PROMOTES_KNIGHT);
    SHOW(TB_VALUE_DRAW), SHOW(TB_VALUE_PAWN), SHOW(TB_VALUE_MATE), SHOW(TB_VALUE_INFINITE);
    SHOW(TB_RESULT_CHECKMATE), SHOW(TB_RESULT_STALEMATE), SHOW(TB_RESULT_FAILED);
    SHOW_FIELD(WDL);
    SHOW_FIELD(TO);
    SHOW_FIELD(FROM);
    SHOW_FIELD(PROMOTES);
    SHOW_FIELD(EP);
    SHOW_FIELD(DTZ);
    SHOW(TB_MOVE_FROM(0xBEEF)), SHOW(TB_MOVE_TO(0xBEEF)), SHOW(TB_MOVE_PROMOTES(0xBEEF));
    SHOW(sizeof(struct TbRootMoves)), SHOW(offsetof(struct TbRootMove, pvSize));
}

static void show_helpers(void) {
    SHOW(tb_pop_count(G6 | H8)), SHOW(tb_lsb(G6 | H8)), SHOW(tb_pop_lsb(G6 | H8));
    SHOW(tb_king_attacks(46)), SHOW(tb_knight_attacks(46)), SHOW(tb_pawn_attacks(46, true));
    SHOW(tb_queen_attacks(37, G6)), SHOW(tb_rook_attacks(38, G6)), SHOW(tb_bishop_attacks(37, G6));
}

static void show_moves(const struct TbRootMoves *list) {
    for (unsigned n = 0; n < list->size; n++) {
        printf("%d %d %d\n", list->moves[n].move, list->moves[n].tbScore, list->moves[n].tbRank);
    }
}

static void show_probes(void) {
    static struct TbRootMoves list;
    SHOW(TB_LARGEST);
    SHOW(tb_probe_wdl(ROOK, 0, 0, 0, true));
    SHOW(tb_probe_wdl(ROOK, 1, 0, 0, true));
    SHOW(tb_probe_wdl(ROOK, 0, TB_CASTLING_Q, 0, true));
    SHOW(tb_probe_root(ROOK, 7, 0, 0, false, NULL));
    SHOW(tb_probe_root(ROOK, 7, TB_CASTLING_Q, 0, false, NULL));
    SHOW(tb_probe_root_dtz(ROOK, 95, 0, 0, true, false, true, &list));
    show_moves(&list);
    SHOW(tb_probe_root_wdl(ROOK, 95, 0, 0, true, true, &list));
    show_moves(&list);
}

/* The child needs a table that its parent has not opened. */
static void show_probe_in_child(void) {
    int status = -1;
    fflush(stdout);
    if (fork() == 0) {
        alarm(60);
        _exit((int)tb_probe_wdl(KNIGHT, 0, 0, 0, true));
    }
    wait(&status);
    SHOW(status);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        return 2;
    }
    show_header();
    for (int round = 0; round < 2; round++) {
        SHOW(tb_init(argv[1]));
        show_helpers();
        show_probes();
        show_probe_in_child();
    }
    tb_free();
    return 0;
}
