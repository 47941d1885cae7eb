/*
 * A program written for Pyrrhic. The values that it expects are those of Pyrrhic itself.
 *
 *   pyrrhic TABLES_OF_3_PIECES [TABLES_OF_4_PIECES]
 */

#include <stdio.h>
#include <stdlib.h>

#include <tbprobe.h>

static void expect(long long actual, long long expected, const char *what, int line) {
    if (actual != expected) {
        fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, what, actual, expected);
        exit(1);
    }
}

#define EXPECT(actual, expected) expect(actual, expected, #actual, __LINE__)

enum { A1 = 0, B1 = 1, A3 = 16, B3 = 17, A4 = 24, B4 = 25, G6 = 46, C7 = 50, F7 = 53, A8 = 56, H8 = 63 };
enum { CERTAIN = 262144 };

#define AT(square) (UINT64_C(1) << (square))
/* White has a king on g6 and one more piece, and Black a king on h8. */
#define ROOK_ON(square) AT(G6) | AT(square), AT(H8), AT(G6) | AT(H8), 0, AT(square), 0, 0, 0
#define QUEEN_ON(square) AT(G6) | AT(square), AT(H8), AT(G6) | AT(H8), AT(square), 0, 0, 0, 0
#define PAWN_ON(square) AT(G6) | AT(square), AT(H8), AT(G6) | AT(H8), 0, 0, 0, 0, AT(square)
/* White's pawn has just gone to a4, past Black's on b4. */
#define PASSING AT(B1) | AT(A4), AT(H8) | AT(B4), AT(B1) | AT(H8), 0, 0, 0, 0, AT(A4) | AT(B4)

static struct TbRootMoves list;
static unsigned results[TB_MAX_MOVES];

static void check_search(void) {
    EXPECT(tb_probe_wdl(ROOK_ON(A1), 0, PYRRHIC_WHITE), TB_WIN);
    EXPECT(tb_probe_wdl(ROOK_ON(A1), 0, PYRRHIC_BLACK), TB_LOSS);
    EXPECT(tb_probe_wdl(QUEEN_ON(F7), 0, PYRRHIC_BLACK), TB_DRAW);
    EXPECT(tb_probe_wdl(PASSING, A3, PYRRHIC_BLACK), TB_RESULT_FAILED);
}

static void check_suggestions(void) {
    /* There are 20 moves, and nothing is written beyond their end mark. */
    results[21] = 7;
    const unsigned mate = tb_probe_root(ROOK_ON(A1), 0, 0, true, results);
    EXPECT(TB_RESULT_FROM(mate), A1), EXPECT(TB_RESULT_TO(mate), A8);
    EXPECT(TB_RESULT_WDL(mate), TB_WIN), EXPECT(TB_RESULT_DTZ(mate), 1);
    EXPECT(results[19], mate), EXPECT(results[20], TB_RESULT_FAILED), EXPECT(results[21], 7);

    EXPECT(TB_GET_WDL(tb_probe_root(ROOK_ON(A1), 100, 0, true, NULL)), TB_CURSED_WIN);
    EXPECT(tb_probe_root(ROOK_ON(A8), 0, 0, false, NULL), TB_RESULT_CHECKMATE);
    EXPECT(tb_probe_root(QUEEN_ON(F7), 0, 0, false, NULL), TB_RESULT_STALEMATE);

    EXPECT(TB_RESULT_IS_QPROMO(tb_probe_root(PAWN_ON(C7), 0, 0, true, results)), true);
    EXPECT(TB_RESULT_IS_RPROMO(results[7]), true), EXPECT(TB_RESULT_WDL(results[7]), TB_WIN);
    EXPECT(TB_RESULT_IS_BPROMO(results[8]), true), EXPECT(TB_RESULT_WDL(results[8]), TB_DRAW);
    EXPECT(TB_RESULT_IS_NPROMO(results[9]), true), EXPECT(results[10], TB_RESULT_FAILED);
}

static void check_ranks(void) {
    EXPECT(sizeof list, 2052);
    EXPECT(tb_probe_root_dtz(ROOK_ON(A1), 98, 0, true, false, &list), 1), EXPECT(list.size, 20);
    EXPECT(PYRRHIC_MOVE_FROM(list.moves[19].move), A1), EXPECT(PYRRHIC_MOVE_TO(list.moves[19].move), A8);
    EXPECT(list.moves[19].tbRank, CERTAIN);
    EXPECT(tb_probe_root_dtz(ROOK_ON(A1), 98, 0, true, true, &list), 1);
    EXPECT(list.moves[19].tbRank, CERTAIN - 99);
    EXPECT(tb_probe_root_dtz(ROOK_ON(A1), 0, 0, false, false, &list), 1), EXPECT(list.size, 1);
    EXPECT(list.moves[0].tbRank, -CERTAIN);

    EXPECT(tb_probe_root_wdl(PAWN_ON(C7), 0, 0, true, true, &list), 1), EXPECT(list.size, 10);
    EXPECT(PYRRHIC_MOVE_IS_RPROMO(list.moves[7].move), true), EXPECT(list.moves[7].tbRank, CERTAIN);
    EXPECT(PYRRHIC_MOVE_IS_BPROMO(list.moves[8].move), true), EXPECT(list.moves[8].tbRank, 0);
}

static void check_en_passant(void) {
    EXPECT(tb_probe_root_wdl(PASSING, 0, A3, false, true, &list), 1), EXPECT(list.size, 5);
    EXPECT(PYRRHIC_MOVE_IS_ENPASS(list.moves[3].move), true);
    EXPECT(PYRRHIC_MOVE_TO(list.moves[3].move), A3), EXPECT(PYRRHIC_MOVE_TO(list.moves[4].move), B3);
    EXPECT(TB_RESULT_WDL(tb_probe_root(PASSING, 0, A3, false, results)), TB_DRAW);
    EXPECT(TB_RESULT_IS_ENPASS(results[3]), true), EXPECT(TB_RESULT_IS_ENPASS(results[4]), false);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        return 2;
    }
    EXPECT(tb_init(argv[1]), true), EXPECT(TB_LARGEST, 3);
    EXPECT(TB_NUM_WDL, 5), EXPECT(TB_NUM_DTZ, 5), EXPECT(TB_NUM_DTM, 0);
    check_search();
    check_suggestions();
    check_ranks();
    if (argc > 2) {
        EXPECT(tb_init(argv[2]), true);
        check_en_passant();
    }
    EXPECT(tb_init("<empty>"), true), EXPECT(TB_LARGEST, 0), EXPECT(TB_NUM_WDL, 0);
    EXPECT(tb_probe_root(ROOK_ON(A1), 0, 0, true, results), TB_RESULT_FAILED);
    EXPECT(tb_probe_root_dtz(ROOK_ON(A1), 0, 0, true, false, &list), 0);
    tb_free();
    return 0;
}
