//! Writes the JSON of a report by joining constant fragments. This is by far the most used
//! encoding, and nearly all of its text is the same for every move. Nothing in it needs escaping.

use syzring_engine::{Dtz, Evaluation, Metric, MoveReport, Report};

use super::uci;

/// Room for one move with the longest category and every distance, so the buffer never grows.
pub const POSITION_BYTES: usize = 288;

/// Room for one step of a mainline.
pub const STEP_BYTES: usize = 64;

pub fn report(report: &Report, out: &mut Vec<u8>) {
    let scope = report.scope;
    out.push(b'{');
    fields(&report.position, scope.metric, out);
    if scope.moves {
        out.extend_from_slice(br#","moves":["#);
        for (index, child) in report.moves.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            one_move(child, scope.metric, out);
        }
        out.push(b']');
    }
    out.push(b'}');
}

fn one_move(child: &MoveReport, metric: Metric, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"uci":""#);
    uci(child.mv).append_ascii_to(out);
    out.extend_from_slice(br#"","san":""#);
    child.san.append_ascii_to(out);
    if child.mv.is_conversion() {
        out.extend_from_slice(br#"","zeroing":true,"conversion":true,"#);
    } else if child.mv.is_zeroing() {
        out.extend_from_slice(br#"","zeroing":true,"conversion":false,"#);
    } else {
        out.extend_from_slice(br#"","zeroing":false,"conversion":false,"#);
    }
    fields(&child.after, metric, out);
    out.push(b'}');
}

fn fields(it: &Evaluation, metric: Metric, out: &mut Vec<u8>) {
    const GAME_GOES_ON: &str = concat!(
        r#""checkmate":false,"stalemate":false,"variant_win":false,"variant_loss":false,"#,
        r#""insufficient_material":false,"#,
    );
    if it.checkmate | it.stalemate | it.variant_win | it.variant_loss | it.insufficient_material {
        flag(br#""checkmate":"#, it.checkmate, out);
        flag(br#""stalemate":"#, it.stalemate, out);
        flag(br#""variant_win":"#, it.variant_win, out);
        flag(br#""variant_loss":"#, it.variant_loss, out);
        flag(br#""insufficient_material":"#, it.insufficient_material, out);
    } else {
        out.extend_from_slice(GAME_GOES_ON.as_bytes());
    }
    if metric == Metric::Wdl || (it.wdl.is_some() && it.dtz.is_none()) {
        number(br#""wdl":"#, it.wdl.map(i32::from), out);
    }
    number(br#""dtz":"#, it.dtz.map(|dtz| dtz.plies), out);
    number(br#""precise_dtz":"#, it.dtz.and_then(Dtz::precise_plies), out);
    if let (None, None, None) = (it.dtm, it.dtw, it.dtc) {
        out.extend_from_slice(br#""dtm":null,"dtw":null,"dtc":null,"category":""#);
    } else {
        number(br#""dtm":"#, it.dtm, out);
        number(br#""dtw":"#, it.dtw, out);
        number(br#""dtc":"#, it.dtc, out);
        out.extend_from_slice(br#""category":""#);
    }
    out.extend_from_slice(it.category.name().as_bytes());
    out.push(b'"');
}

fn flag(key: &[u8], value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(key);
    out.extend_from_slice(if value { b"true," } else { b"false," });
}

/// Always inlined, so that the key is copied as a constant.
#[inline(always)]
fn number(key: &[u8], value: Option<i32>, out: &mut Vec<u8>) {
    out.extend_from_slice(key);
    let Some(value) = value else {
        return out.extend_from_slice(b"null,");
    };
    if value < 0 {
        out.push(b'-');
    }
    // For so few bytes, a call to `memcpy` would cost more than the digits.
    match value.unsigned_abs() {
        n @ ..10 => out.extend_from_slice(&[b'0' + n as u8, b',']),
        n @ ..100 => out.extend_from_slice(&[b'0' + (n / 10) as u8, b'0' + (n % 10) as u8, b',']),
        n => {
            out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes());
            out.push(b',');
        }
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::{CastlingMode, Chess, fen::Fen};
    use syzring_engine::{Catalog, Category, Config, Scope, Tablebase, Wdl};

    use super::*;

    fn scramble(it: &mut Evaluation, random: &mut fastrand::Rng) {
        let mut distance = || {
            let limit = random.choice([0, 12, 120, 1200]).filter(|&limit| limit > 0)?;
            Some(random.i32(-limit..limit))
        };
        let [dtz, dtm, dtw, dtc] = [distance(), distance(), distance(), distance()];
        let mut rarely = || random.u8(..5) == 0;
        (it.checkmate, it.stalemate, it.insufficient_material) = (rarely(), rarely(), rarely());
        (it.variant_win, it.variant_loss) = (rarely(), rarely());
        (it.dtm, it.dtw, it.dtc) = if rarely() { (dtm, dtw, dtc) } else { (None, None, None) };
        it.dtz = dtz.map(|plies| Dtz { plies, precise: random.bool() });
        it.wdl = random.choice([None, Some(Wdl::Loss), Some(Wdl::CursedWin)]).flatten();
        it.category = if random.bool() { Category::Win } else { Category::BlessedLoss };
    }

    #[test]
    fn fragments_give_the_same_bytes_as_serde() {
        // It has castling, en passant, promotions, captures, checks and ambiguous moves.
        let fen: Fen = "1n2k3/P7/8/3pP3/8/8/8/RN2KN1R w K d6 0 1".parse().unwrap();
        let position: Chess = fen.into_position(CastlingMode::Standard).unwrap();
        let tablebase = Tablebase::new(Catalog::new(), Config::default()).unwrap();
        let probed = tablebase.spawn(1).unwrap().probe(&position, Scope::FULL).wait();
        let mut probed = probed.unwrap();
        assert!(probed.moves.len() > 20);

        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..100 {
            scramble(&mut probed.position, &mut random);
            probed.moves.iter_mut().for_each(|child| scramble(&mut child.after, &mut random));
            let metric = if random.bool() { Metric::Wdl } else { Metric::Dtz };
            probed.scope = Scope { moves: random.u8(..4) > 0, metric };
            let mut written = Vec::new();
            report(&probed, &mut written);
            assert!(written.len() <= POSITION_BYTES * (1 + probed.moves.len()));
            let expected = serde_json::to_string(&probed).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), expected);
        }
    }
}
