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

#include "syzring/results.h"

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
