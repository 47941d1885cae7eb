//! The input is a table file. Whatever it holds, a lookup gives a value or says that it is corrupt.

#![no_main]

use libfuzzer_sys::fuzz_target;
use shakmaty::{
    Chess, Color, FromSetup, Role,
    variant::{Antichess, Atomic},
};
use syzring_engine::{
    LocalEngine, Metric, ProbeError, Scope, TableName, TablePosition, Variant, Wdl,
};
use syzring_fuzz::{File, positions, with_files};
use syzring_syzygy::table::Material;

/// Long enough for the header of any 7-piece table.
const LONG_FILE_BYTES: u64 = 1 << 38;

fuzz_target!(|input: &[u8]| {
    let Some((name, table, material)) = name_for(input) else { return };
    // The engine ignores this bit of the header, so the fuzzer can use it to choose the length.
    let len = if input[4] & 4 == 0 { LONG_FILE_BYTES } else { input.len() as u64 & !63 };
    let file = File { name, content: input.to_vec(), len: len + 16 };
    with_files(vec![file], async |engine| match table.variant() {
        Variant::Atomic => look_up::<Atomic>(&engine, table, material).await,
        Variant::Antichess => look_up::<Antichess>(&engine, table, material).await,
        _ => look_up::<Chess>(&engine, table, material).await,
    });
});

/// The name that the header suggests, so that the fuzzer need not change both in step.
fn name_for(input: &[u8]) -> Option<(String, TableName, Material)> {
    let extension = match input.first()? {
        0x71 => "rtbw",
        0xd7 => "rtbz",
        0x55 => "atbw",
        0x91 => "atbz",
        0xbc => "gtbw",
        0xd6 => "gtbz",
        0x7b => "stbw",
        _ => "stbz",
    };
    let count = usize::from(input.get(4)? >> 4 & 7);
    let piece =
        |byte: &u8| Some(Role::try_from(byte & 7).ok()?.of(Color::from_white(byte & 8 == 0)));
    let material_at =
        |at| input.get(at..at + count)?.iter().map(piece).collect::<Option<Material>>();
    let material = material_at(7).filter(|it| it.both_have_pawns()).or_else(|| material_at(6))?;
    let name = format!("{material}.{extension}");
    let table = TableName::from_file_name(&name)?;
    Some((name, table, material))
}

async fn look_up<P: TablePosition + FromSetup>(
    engine: &LocalEngine,
    table: TableName,
    material: Material,
) {
    let results = [Wdl::Win, Wdl::Loss, Wdl::CursedWin, Wdl::BlessedLoss].into_iter().cycle();
    for (number, (position, wdl)) in positions::<P>(material).zip(results).enumerate() {
        let mut request = engine.request();
        let error = match table.metric() {
            Metric::Dtz => request.stored_dtz(&position, wdl).await.err(),
            Metric::Wdl if number == 7 => request.probe(&position, Scope::FULL).await.err(),
            Metric::Wdl => request.stored_wdl(&position).await.err(),
        };
        assert!(matches!(error, None | Some(ProbeError::Corrupt { .. })), "{error:?}");
    }
}
