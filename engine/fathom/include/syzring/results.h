/*
 * What the probes return, which is the same in Fathom and in Pyrrhic. Each tbprobe.h includes this.
 *
 * SPDX-License-Identifier: GPL-3.0-or-later
 */

#ifndef SYZRING_RESULTS_H
#define SYZRING_RESULTS_H

/* Results for the side to move. The 50-move rule turns the second and the fourth into draws. */
#define TB_LOSS 0
#define TB_BLESSED_LOSS 1
#define TB_DRAW 2
#define TB_CURSED_WIN 3
#define TB_WIN 4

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

#endif
