/*
 * syzring's drop-in for Fathom: probes of Syzygy chess tablebases.
 *
 * A position is eight bitboards, in which a1 is bit 0 and h8 is bit 63, and these:
 *
 *   rule50    the halfmove clock
 *   castling  any TB_CASTLING_ bits. No table holds a position that has one.
 *   ep        the square to which a pawn may capture en passant, or 0
 *   turn      true if White is to move
 *
 * Any thread may probe at any time, even while another is in tb_init or tb_free. Calls of those two
 * must not overlap each other. A probe fails if its position is illegal, if a table is missing or
 * damaged, or if it would have to wait for a disk for longer than the environment variable
 * SYZRING_WAIT allows.
 *
 * SPDX-License-Identifier: GPL-3.0-or-later
 */

#ifndef TBPROBE_H
#define TBPROBE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TB_MAX_MOVES 193
#define TB_MAX_CAPTURES 64
#define TB_MAX_PLY 256

#define TB_CASTLING_K 1
#define TB_CASTLING_Q 2
#define TB_CASTLING_k 4
#define TB_CASTLING_q 8

/* Results for the side to move. The 50-move rule turns the second and the fourth into draws. */
#define TB_LOSS 0
#define TB_BLESSED_LOSS 1
#define TB_DRAW 2
#define TB_CURSED_WIN 3
#define TB_WIN 4

#define TB_PROMOTES_NONE 0
#define TB_PROMOTES_QUEEN 1
#define TB_PROMOTES_ROOK 2
#define TB_PROMOTES_BISHOP 3
#define TB_PROMOTES_KNIGHT 4

/* The scale of tbScore, which is built into the library. */
#define TB_VALUE_DRAW 0
#define TB_VALUE_PAWN 100
#define TB_VALUE_MATE 32000
#define TB_VALUE_INFINITE 32767
#define TB_MAX_MATE_PLY 255

/* The fields of tb_probe_root's results. DTZ is in plies and has no sign. */
#define TB_RESULT_WDL_SHIFT 0
#define TB_RESULT_TO_SHIFT 4
#define TB_RESULT_FROM_SHIFT 10
#define TB_RESULT_PROMOTES_SHIFT 16
#define TB_RESULT_EP_SHIFT 19
#define TB_RESULT_DTZ_SHIFT 20

#define TB_RESULT_WDL_MASK (15 << TB_RESULT_WDL_SHIFT)
#define TB_RESULT_TO_MASK (63 << TB_RESULT_TO_SHIFT)
#define TB_RESULT_FROM_MASK (63 << TB_RESULT_FROM_SHIFT)
#define TB_RESULT_PROMOTES_MASK (7 << TB_RESULT_PROMOTES_SHIFT)
#define TB_RESULT_EP_MASK (1 << TB_RESULT_EP_SHIFT)
#define TB_RESULT_DTZ_MASK (4095u << TB_RESULT_DTZ_SHIFT)

#define SYZRING_GET(result, field) (((result) & field##_MASK) >> field##_SHIFT)
#define SYZRING_SET(result, field, value) \
    (((result) & ~field##_MASK) | (((value) << field##_SHIFT) & field##_MASK))

#define TB_GET_WDL(result) SYZRING_GET(result, TB_RESULT_WDL)
#define TB_GET_TO(result) SYZRING_GET(result, TB_RESULT_TO)
#define TB_GET_FROM(result) SYZRING_GET(result, TB_RESULT_FROM)
#define TB_GET_PROMOTES(result) SYZRING_GET(result, TB_RESULT_PROMOTES)
#define TB_GET_EP(result) SYZRING_GET(result, TB_RESULT_EP)
#define TB_GET_DTZ(result) SYZRING_GET(result, TB_RESULT_DTZ)

#define TB_SET_WDL(result, value) SYZRING_SET(result, TB_RESULT_WDL, value)
#define TB_SET_TO(result, value) SYZRING_SET(result, TB_RESULT_TO, value)
#define TB_SET_FROM(result, value) SYZRING_SET(result, TB_RESULT_FROM, value)
#define TB_SET_PROMOTES(result, value) SYZRING_SET(result, TB_RESULT_PROMOTES, value)
#define TB_SET_EP(result, value) SYZRING_SET(result, TB_RESULT_EP, value)
#define TB_SET_DTZ(result, value) SYZRING_SET(result, TB_RESULT_DTZ, value)

/* What tb_probe_root returns when it has no move to suggest. */
#define TB_RESULT_CHECKMATE TB_WIN
#define TB_RESULT_STALEMATE TB_DRAW
#define TB_RESULT_FAILED 0xFFFFFFFF

typedef uint16_t TbMove;

#define TB_MOVE_TO(move) ((move) & 63)
#define TB_MOVE_FROM(move) (((move) >> 6) & 63)
#define TB_MOVE_PROMOTES(move) (((move) >> 12) & 7)

struct TbRootMove {
    TbMove move;
    TbMove pv[TB_MAX_PLY]; /* Always empty. */
    unsigned pvSize;
    int32_t tbScore; /* In centipawns, for display. */
    int32_t tbRank;  /* Higher is better. Certain wins have 1000, and draws 0. */
};

struct TbRootMoves {
    unsigned size;
    struct TbRootMove moves[TB_MAX_MOVES];
};

/* The most pieces in any WDL table, or 0 if there is none. */
extern unsigned TB_LARGEST;

/*
 * Switches to the tables in some folders, which have colons between them. Finding no table is a
 * success. It fails, and says why on standard error, if a SYZRING_ variable is invalid or the system
 * refuses a thread or memory.
 */
bool tb_init(const char *path);
bool tb_init_impl(const char *path);

/* Lets go of the tables. Their threads, files and memory go when the reads in flight have ended. */
void tb_free(void);

unsigned tb_probe_wdl_impl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                           uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                           unsigned ep, bool turn);

unsigned tb_probe_root_impl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                            uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                            unsigned rule50, unsigned ep, bool turn, unsigned *results);

/* For a search: from TB_LOSS to TB_WIN, or TB_RESULT_FAILED. It fails unless rule50 is 0. */
static inline unsigned tb_probe_wdl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                                    uint64_t rooks, uint64_t bishops, uint64_t knights,
                                    uint64_t pawns, unsigned rule50, unsigned castling, unsigned ep,
                                    bool turn) {
    return rule50 || castling ? TB_RESULT_FAILED
                              : tb_probe_wdl_impl(white, black, kings, queens, rooks, bishops,
                                                  knights, pawns, ep, turn);
}

/*
 * For the root: the result with the clock counted, the distance, and a move that keeps both.
 *
 * Unless `results` is null, it needs room for TB_MAX_MOVES values. It gets one for each legal move,
 * and TB_RESULT_FAILED after the last.
 */
static inline unsigned tb_probe_root(uint64_t white, uint64_t black, uint64_t kings,
                                     uint64_t queens, uint64_t rooks, uint64_t bishops,
                                     uint64_t knights, uint64_t pawns, unsigned rule50,
                                     unsigned castling, unsigned ep, bool turn, unsigned *results) {
    return castling ? TB_RESULT_FAILED
                    : tb_probe_root_impl(white, black, kings, queens, rooks, bishops, knights, pawns,
                                         rule50, ep, turn, results);
}

/*
 * Ranks and scores every legal move, or returns 0. If a position has been repeated since the last
 * zeroing move, set hasRepeated: quicker wins then rank higher, which forces progress.
 */
int tb_probe_root_dtz(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                      uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                      unsigned rule50, unsigned castling, unsigned ep, bool turn, bool hasRepeated,
                      bool useRule50, struct TbRootMoves *results);

/* The same from the WDL tables alone, for when DTZ tables are missing. */
int tb_probe_root_wdl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                      uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                      unsigned rule50, unsigned castling, unsigned ep, bool turn, bool useRule50,
                      struct TbRootMoves *results);

#ifndef TB_NO_HELPER_API
/* How many squares a bitboard has, its lowest square, and the bitboard without that. */
unsigned tb_pop_count(uint64_t squares);
unsigned tb_lsb(uint64_t squares);
uint64_t tb_pop_lsb(uint64_t squares);

uint64_t tb_king_attacks(unsigned square);
uint64_t tb_queen_attacks(unsigned square, uint64_t occupied);
uint64_t tb_rook_attacks(unsigned square, uint64_t occupied);
uint64_t tb_bishop_attacks(unsigned square, uint64_t occupied);
uint64_t tb_knight_attacks(unsigned square);
uint64_t tb_pawn_attacks(unsigned square, bool white);
#endif

#ifdef __cplusplus
}
#endif

#endif
