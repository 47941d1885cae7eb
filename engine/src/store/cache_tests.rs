use super::{FileId, SEGMENT_BYTES, SEGMENT_WORDS, SegmentCache, SegmentKey, Stamp};

fn key(segment: u64) -> SegmentKey {
    SegmentKey::new(FileId(1), segment * SEGMENT_BYTES)
}

fn insert(cache: &SegmentCache, segment: u64) {
    cache.insert(key(segment), &segment.to_le_bytes().repeat(SEGMENT_WORDS), Stamp(0));
}

#[test]
fn a_scan_leaves_the_working_set_alone() {
    let cache = SegmentCache::new(4 << 20).unwrap();
    for segment in 0..200 {
        insert(&cache, segment);
        assert!(cache.contains(key(segment), Stamp(1)));
    }
    for segment in 1_000..11_000 {
        insert(&cache, segment);
        assert!(cache.contains(key(segment), Stamp(0)));
    }
    assert!((0..200).all(|segment| cache.contains(key(segment), Stamp(2))));
    assert!(cache.filled_bytes() <= 4 << 20);
}

#[test]
fn a_new_working_set_replaces_an_old_one() {
    let cache = SegmentCache::new(4 << 20).unwrap();
    for working_set in [0..300, 1_000..1_300] {
        for pass in 1..20 {
            for segment in working_set.clone() {
                if !cache.contains(key(segment), Stamp(pass)) {
                    insert(&cache, segment);
                }
            }
        }
        assert!(working_set.into_iter().all(|s| cache.contains(key(s), Stamp(0))));
    }
}

#[test]
fn readers_never_see_a_frame_half_replaced() {
    let cache = SegmentCache::new(120_000).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (cache, mut random) = (&cache, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..20_000 {
                    let segment = random.u64(..20);
                    match cache.words::<SEGMENT_WORDS>(key(segment), 0, Stamp(0)) {
                        Some(words) => assert!(words == [segment; SEGMENT_WORDS]),
                        None => insert(cache, segment),
                    }
                }
            });
        }
    });
}
