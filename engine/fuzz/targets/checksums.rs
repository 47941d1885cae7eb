//! The input says how to damage the checksum file of a sound table. Whatever the damage, a lookup
//! must give the right value or say that something is corrupt.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use shakmaty::Chess;
use syzring_engine::{ProbeError, TableName, Wdl};
use syzring_fuzz::{File, available_endgame, positions, standard_tables, with_files};
use syzring_syzygy::table::{Material, SEGMENT_BYTES, seal};

static ENDGAME: LazyLock<Material> = LazyLock::new(|| available_endgame("KRvKN"));
static NAME: LazyLock<String> = LazyLock::new(|| format!("{}.rtbw", *ENDGAME));

static TABLE: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read(standard_tables().join(&*NAME)).unwrap());

/// The undamaged checksum file.
static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let name = TableName::from_file_name(&NAME).unwrap();
    let subject =
        seal::Subject { name, bytes: TABLE.len() as u64, trailer: *TABLE.last_chunk().unwrap() };
    let crcs: Vec<_> = TABLE.chunks(SEGMENT_BYTES as usize).map(seal::crc).collect();
    seal::write_page(&subject, 0, &crcs)
});

/// The values that the lookups give with the undamaged file.
static RIGHT: LazyLock<Vec<Wdl>> =
    LazyLock::new(|| look_up(SOUND.clone()).into_iter().map(Result::unwrap).collect());

fuzz_target!(|input: &[u8]| {
    let Some((&mode, difference)) = input.split_first() else { return };
    let mut file = SOUND.clone();
    if mode & 1 != 0 {
        file.resize(difference.len(), 0);
    }
    file.iter_mut().zip(difference).for_each(|(byte, change)| *byte ^= change);
    // No fuzzer guesses a CRC, so correct it. Otherwise the later checks are never reached.
    if mode & 2 != 0 && file.len() >= 16 {
        let own = seal::crc(&file[16..file.len().min(SEGMENT_BYTES as usize)]);
        file[12..16].copy_from_slice(&own.to_le_bytes());
    }
    // A file that nobody has named is judged by this first.
    assert!(mode & 2 != 0 || file == *SOUND || seal::subject_of(&file).is_none());

    for number in [0, u64::from(mode >> 2), u64::MAX] {
        let _ = seal::check_page(&file, number);
    }
    for (outcome, &right) in look_up(file).into_iter().zip(&*RIGHT) {
        match outcome {
            Ok(wdl) => assert_eq!(wdl, right),
            Err(error) => assert!(matches!(error, ProbeError::Corrupt { .. }), "{error}"),
        }
    }
});

fn look_up(checksums: Vec<u8>) -> Vec<Result<Wdl, ProbeError>> {
    let file = |name, content: Vec<u8>| File { name, len: content.len() as u64, content };
    let files =
        vec![file(NAME.clone(), TABLE.clone()), file(NAME.clone() + seal::SUFFIX, checksums)];
    with_files(files, async |engine| {
        let mut outcomes = Vec::new();
        for position in positions::<Chess>(*ENDGAME).take(2) {
            outcomes.push(engine.request().stored_wdl(&position).await);
        }
        outcomes
    })
}
