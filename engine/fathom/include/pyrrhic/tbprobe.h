/*
 * syzring's drop-in for Pyrrhic: probes of Syzygy chess tablebases. Link with -lfathom.
 *
 * A position is eight bitboards, in which a1 is bit 0 and h8 is bit 63, and these:
 *
 *   rule50  the halfmove clock
 *   ep      the square to which a pawn may capture en passant, or 0
 *   turn    true if White is to move
 *
 * No table holds a position with castling rights, so do not probe one.
 *
 * Any thread may probe at any time, even while another is in tb_init or tb_free. Calls of those two
 * must not overlap each other. A probe fails if its position is illegal, if a table is missing or
 * damaged, or if it would have to wait for a disk for longer than the environment variable
 * SYZRING_WAIT allows.
 *
 * SPDX-License-Identifier: GPL-3.0-or-later
 */

#ifndef SYZRING_PYRRHIC_TBPROBE_H
#define SYZRING_PYRRHIC_TBPROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../syzring/results.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The library also serves Fathom's header, where these names mean other functions. */
#define tb_probe_wdl tb_probe_wdl_impl
#define tb_probe_root syzring_pyrrhic_root
#define tb_probe_root_dtz syzring_pyrrhic_root_dtz
#define tb_probe_root_wdl syzring_pyrrhic_root_wdl

#define TB_MAX_MOVES 256
#define TB_MAX_CAPTURES 64
#define TB_MAX_PLY 256

/* The values of `turn`. */
#define PYRRHIC_BLACK 0
#define PYRRHIC_WHITE 1

/* A move of the two probes that rank moves: a target, an origin, and one of the flags. */
typedef uint16_t PyrrhicMove;

#define PYRRHIC_FLAG_NONE 0
#define PYRRHIC_FLAG_QPROMO 1
#define PYRRHIC_FLAG_RPROMO 2
#define PYRRHIC_FLAG_BPROMO 3
#define PYRRHIC_FLAG_NPROMO 4
#define PYRRHIC_FLAG_ENPASS 8

#define PYRRHIC_SHIFT_TO 0
#define PYRRHIC_SHIFT_FROM 6
#define PYRRHIC_SHIFT_FLAGS 12

/* These apply after the shift. */
#define PYRRHIC_MASK_TO 63
#define PYRRHIC_MASK_FROM 63
#define PYRRHIC_MASK_FLAGS 15
#define PYRRHIC_MASK_PROMO_FLAGS 7

#define PYRRHIC_MOVE_TO(move) ((move) & 63)
#define PYRRHIC_MOVE_FROM(move) (((move) >> 6) & 63)
#define PYRRHIC_MOVE_FLAGS(move) (((move) >> 12) & 15)

#define SYZRING_HAS_FLAG(move, flag) (PYRRHIC_MOVE_FLAGS(move) == (flag))
#define PYRRHIC_MOVE_IS_QPROMO(move) SYZRING_HAS_FLAG(move, PYRRHIC_FLAG_QPROMO)
#define PYRRHIC_MOVE_IS_RPROMO(move) SYZRING_HAS_FLAG(move, PYRRHIC_FLAG_RPROMO)
#define PYRRHIC_MOVE_IS_BPROMO(move) SYZRING_HAS_FLAG(move, PYRRHIC_FLAG_BPROMO)
#define PYRRHIC_MOVE_IS_NPROMO(move) SYZRING_HAS_FLAG(move, PYRRHIC_FLAG_NPROMO)
#define PYRRHIC_MOVE_IS_ENPASS(move) SYZRING_HAS_FLAG(move, PYRRHIC_FLAG_ENPASS)

/* Other names for the TB_GET_ macros, which take tb_probe_root's results apart. */
#define TB_RESULT_WDL(result) TB_GET_WDL(result)
#define TB_RESULT_TO(result) TB_GET_TO(result)
#define TB_RESULT_FROM(result) TB_GET_FROM(result)
#define TB_RESULT_DTZ(result) TB_GET_DTZ(result)
#define TB_RESULT_IS_ENPASS(result) TB_GET_EP(result)

#define SYZRING_PROMOTES(result, flag) (TB_GET_PROMOTES(result) == (flag))
#define TB_RESULT_IS_QPROMO(result) SYZRING_PROMOTES(result, PYRRHIC_FLAG_QPROMO)
#define TB_RESULT_IS_RPROMO(result) SYZRING_PROMOTES(result, PYRRHIC_FLAG_RPROMO)
#define TB_RESULT_IS_BPROMO(result) SYZRING_PROMOTES(result, PYRRHIC_FLAG_BPROMO)
#define TB_RESULT_IS_NPROMO(result) SYZRING_PROMOTES(result, PYRRHIC_FLAG_NPROMO)

struct TbRootMove {
    PyrrhicMove move;
    int32_t tbRank; /* Higher is better. Certain wins have 262144, and draws 0. */
};

struct TbRootMoves {
    unsigned size;
    struct TbRootMove moves[TB_MAX_MOVES];
};

extern int TB_LARGEST; /* The most pieces in any WDL table, or 0 if there is none. */
extern int TB_NUM_WDL; /* How many endgames have a WDL table. */
extern int TB_NUM_DTZ; /* How many of those also have a DTZ table. */
extern int TB_NUM_DTM; /* Always 0. */

/*
 * Switches to the tables in some folders, which have colons between them. Finding no table is a
 * success. It fails, and says why on standard error, if a SYZRING_ variable is invalid or the system
 * refuses a thread or memory.
 */
bool tb_init(const char *path);

/* Lets go of the tables. Their threads, files and memory go when the reads in flight have ended. */
void tb_free(void);

/* For a search: from TB_LOSS to TB_WIN as if the clock stood at 0, or TB_RESULT_FAILED. */
unsigned tb_probe_wdl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                      uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                      unsigned ep, bool turn);

/*
 * For the root: the result with the clock counted, the distance, and a move that keeps both.
 *
 * Unless `results` is null, it gets a value for each legal move, and TB_RESULT_FAILED after the
 * last. Room for TB_MAX_MOVES values is always enough.
 */
unsigned tb_probe_root(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                       uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                       unsigned rule50, unsigned ep, bool turn, unsigned *results);

/*
 * Ranks every legal move, or returns 0. If a position has been repeated since the last zeroing
 * move, set hasRepeated: quicker wins then rank higher, which forces progress.
 */
int tb_probe_root_dtz(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                      uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                      unsigned rule50, unsigned ep, bool turn, bool hasRepeated,
                      struct TbRootMoves *results);

/* The same from the WDL tables alone, for when DTZ tables are missing. */
int tb_probe_root_wdl(uint64_t white, uint64_t black, uint64_t kings, uint64_t queens,
                      uint64_t rooks, uint64_t bishops, uint64_t knights, uint64_t pawns,
                      unsigned rule50, unsigned ep, bool turn, bool useRule50,
                      struct TbRootMoves *results);

#ifdef __cplusplus
}
#endif

#endif
