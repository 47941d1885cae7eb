#!/bin/bash
# Fuzzes the table decoder, the checksum file, FENs, files of positions, the ring and what is parsed for
# remote tables, under AddressSanitizer.
# FUZZ_SECONDS is the time for each target. Arguments name the targets, if not all.
# shellcheck source=.ci/check.sh
source "$(dirname "$0")/../check.sh"
generate_tables
cd engine

command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
# Sanitizers are unstable, but ship with the stable toolchain.
export RUSTC_BOOTSTRAP=1

mkdir -p fuzz/corpus/{table,checksums,fen,reader,ring,remote}
for table in "$generated"/*.rtb? ${official:+"$official"/*.rtb?} ${shared:+"$shared"/tables/*/*}; do
  head -c 16384 "$table" >"fuzz/corpus/table/${table##*/}"
done
printf '\3' >fuzz/corpus/checksums/empty
printf '\355\3\7\14\37\5\11\2\20' >fuzz/corpus/ring/direct
printf '# note\r\n[FEN "8/8 w"]\n\n\177 x\n' >fuzz/corpus/reader/lines
printf '["a\\"]", null, [1e3, {"b": "\\u00e9"}]]' >fuzz/corpus/reader/array
# shellcheck disable=SC2016 # The backticks are a Markdown fence.
printf '// note\n```json\n[\177 "\177x"]\n```\n' >fuzz/corpus/reader/fenced
printf '\377\376[\0"\0\76\330\0\336"\0]\0' >fuzz/corpus/reader/utf-16
fen='8/8/4k3/8/8/4K3/4P3/8 b - - 0 1'
printf 'Title;\nid;FEN\n"a\n""b";%s\n' "$fen" >fuzz/corpus/reader/table
printf 'fen,hmvc,variant\n%s,0,atomic\n#1,"a \\"b, c"\n' "$fen" >fuzz/corpus/reader/beside
printf '{"FEN": "%s", "cp": NaN}\n{}' "$fen" >fuzz/corpus/reader/objects
printf 'position fen %s moves e6e5\na.b/atomic/%s?fen=%%20\n%s | 1 | tb_wdl=0\n' "$fen" "$fen" "$fen" >fuzz/corpus/reader/script
# shellcheck disable=SC2016 # $4 is a glyph.
printf '[Event "a"]\n[FEN "%s"]\n\n1... Kd5 $4 {tb: draw; Ke5 would have held. a} (1... Ke5) ;b\n2.Kf4!? 1-0\n' "$fen" >fuzz/corpus/reader/game
printf '<a href="../">..</a><A HREF=6%%20WDL/><a href="./KRvK.rtbw?a=&amp;">' >fuzz/corpus/remote/page
printf '[::1]:80/a:b:s3://c/d:/e' >fuzz/corpus/remote/list
printf 'a/KRvK.rtbw\t208\t"tag"\nKRvK.rtbz\n' >fuzz/corpus/remote/note
number=0
while IFS= read -r fen; do
  printf %s "$fen" >"fuzz/corpus/fen/seed-$number"
  number=$((number + 1))
done <<'FENS'
8/8/8/8/8/4k3/8/5K1Q/ w - - 0 0
[FEN "8/8/8/8/1Pp5/8/8/K1k5 b - b3 99 1"]
8/6P1/8/8/8/8/2K5/k7 W – – bm g8=R; hmvc 7; id "x";
r3k2r/8/8/8/8/8/8/R3K2R_w_KQkq
8/8/8/3p4/8/8/2R5/8 w - - 4294967295 1
FENS

# The versions that the product is built with.
cp ../Cargo.lock fuzz/
(($#)) || set -- table checksums fen reader ring remote
for target; do
  cargo fuzz run --codegen-units 16 "$target" -- \
    -max_total_time="${FUZZ_SECONDS:-30}" -max_len=16384 -timeout=120 -print_final_stats=1
done
