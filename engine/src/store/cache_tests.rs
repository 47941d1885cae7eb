//! What the cache keeps, and what it evicts. Its locking is checked in `cache_model.rs`.

use std::{array, cell::Cell, ops::Range};

use syzring_syzygy::table::{BLOCK_LINES, LINE_BYTES};

use super::{FileId, SEGMENT_BYTES, SEGMENT_WORDS, SegmentCache, SegmentKey, Stamp};

/// How many segments a set holds.
const WAYS: u64 = 13;

/// A cache of one set, in which all segments compete.
fn one_set() -> SegmentCache {
    SegmentCache::new(120_000).unwrap()
}

fn key(segment: u64) -> SegmentKey {
    SegmentKey::new(FileId(1), segment * SEGMENT_BYTES)
}

fn insert(cache: &SegmentCache, segment: u64) {
    cache.insert(key(segment), &segment.to_le_bytes().repeat(SEGMENT_WORDS), Stamp(0));
}

/// Which of these segments are cached. Asking with the stamp that inserted them gives no point to
/// those that have none.
fn cached(cache: &SegmentCache, segments: Range<u64>) -> Vec<u64> {
    segments.filter(|&segment| cache.copy(key(segment), 0, &mut [], Stamp(0))).collect()
}

/// Looks for a segment without giving it a point.
fn holds(cache: &SegmentCache, segment: u64) -> bool {
    let found = Cell::new(false);
    cache.remove(|other| {
        found.set(found.get() || other == key(segment));
        false
    });
    found.get()
}

#[test]
fn every_word_comes_back_from_its_place() {
    let cache = one_set();
    let bytes: Vec<u8> = (0..SEGMENT_WORDS as u64).flat_map(u64::to_le_bytes).collect();
    cache.insert(key(1), &bytes, Stamp(0));
    assert_eq!(cache.words(key(1), 5, Stamp(0)), Some([5, 6, 7]));
    assert_eq!(cache.words::<3>(key(2), 5, Stamp(0)), None);

    let mut words = [0; 2];
    assert!(cache.copy(key(1), SEGMENT_WORDS - 2, &mut words, Stamp(0)));
    assert_eq!(words, [SEGMENT_WORDS as u64 - 2, SEGMENT_WORDS as u64 - 1]);
    assert!(!cache.copy(key(2), 0, &mut words, Stamp(0)));
}

#[test]
fn it_fills_nearly_all_of_its_size_and_no_more() {
    for bytes in [120_000, 1 << 20, 8 << 20] {
        let cache = SegmentCache::new(bytes).unwrap();
        (0..3000).for_each(|segment| insert(&cache, segment));
        let held = cached(&cache, 0..3000);
        assert_eq!(cache.filled_bytes(), held.len() as u64 * SEGMENT_BYTES);
        // About a fifteenth of the memory goes to the marks and the tags.
        assert!((bytes * 85 / 100..bytes * 94 / 100).contains(&cache.filled_bytes()), "{bytes}");
        for segment in held {
            assert_eq!(cache.words(key(segment), 0, Stamp(0)), Some([segment]));
        }
    }
}

#[test]
fn a_cache_too_small_for_a_set_holds_nothing() {
    let cache = SegmentCache::new(100_000).unwrap();
    insert(&cache, 1);
    cache.keep_marks(key(1), 0, &[1]);
    assert_eq!((cached(&cache, 1..2), cache.filled_bytes()), (vec![], 0));
}

#[test]
fn a_segment_that_is_inserted_twice_takes_one_frame() {
    let cache = one_set();
    [1, 2, 1].into_iter().for_each(|segment| insert(&cache, segment));
    assert_eq!((cached(&cache, 0..5), cache.filled_bytes()), (vec![1, 2], 2 * SEGMENT_BYTES));
}

#[test]
fn removed_segments_make_room_for_others() {
    let cache = one_set();
    (0..WAYS - 1).for_each(|segment| insert(&cache, segment));
    // An empty frame also looks like a key that nobody uses, and must not be counted.
    cache.remove(|other| other < key(3));
    assert_eq!(cache.filled_bytes(), (WAYS - 4) * SEGMENT_BYTES);
    (WAYS - 1..WAYS + 3).for_each(|segment| insert(&cache, segment));
    assert_eq!(cached(&cache, 0..20), Vec::from_iter(3..WAYS + 3));
}

#[test]
fn marks_stay_with_their_line_and_go_with_their_segment() {
    let cache = one_set();
    let last_line = (SEGMENT_BYTES / LINE_BYTES) as usize - 1;
    let marks = array::from_fn(|number| number as u32 + 1);
    insert(&cache, 0);
    cache.keep_marks(key(0), last_line, &marks);
    assert_eq!(cache.marks(key(0), last_line, Stamp(0)), Some(marks));
    assert_eq!(cache.marks(key(0), 0, Stamp(0)), Some([0; BLOCK_LINES]));

    cache.remove(|_| true);
    insert(&cache, 1);
    assert_eq!(cache.marks(key(0), last_line, Stamp(0)), None);
    assert_eq!(cache.marks(key(1), last_line, Stamp(0)), Some([0; BLOCK_LINES]));
}

#[test]
fn segments_without_points_are_evicted_in_turn() {
    let cache = one_set();
    (0..3 * WAYS).for_each(|segment| insert(&cache, segment));
    assert_eq!(cached(&cache, 0..3 * WAYS), Vec::from_iter(2 * WAYS..3 * WAYS));
}

#[test]
fn only_another_request_earns_a_segment_a_point() {
    let cache = one_set();
    for (segment, inserted_by, used_by) in [(1, 77, 77), (2, 77, 78), (3, 0, 128)] {
        cache.insert(key(segment), &[], Stamp(inserted_by));
        assert!(cache.copy(key(segment), 0, &mut [], Stamp(used_by)));
    }
    (100..200).for_each(|segment| insert(&cache, segment));
    assert_eq!(cached(&cache, 0..10), [2, 3]);
}

#[test]
fn points_are_taken_away_only_when_fewer_than_three_segments_have_none() {
    for (with_points, survivors) in [(WAYS - 3, WAYS - 3), (WAYS - 2, 0)] {
        let cache = one_set();
        for segment in 0..with_points {
            insert(&cache, segment);
            assert!(cache.copy(key(segment), 0, &mut [], Stamp(1)));
        }
        (100..200).for_each(|segment| insert(&cache, segment));
        assert_eq!(cached(&cache, 0..WAYS).len() as u64, survivors);
    }
}

#[test]
fn a_segment_outlasts_as_many_shortages_as_it_has_points() {
    for (uses, points) in [(1, 1), (2, 2), (3, 3), (9, 3)] {
        let cache = one_set();
        insert(&cache, 0);
        (1..=uses).for_each(|request| assert!(cache.copy(key(0), 0, &mut [], Stamp(request))));
        let mut shortages = 0;
        while holds(&cache, 0) {
            shortages += 1;
            assert!(shortages <= points, "it is still there after {uses} uses");
            // The rest of the set is filled with segments of one point, and then a scan passes.
            cache.remove(|other| other != key(0));
            let first = 1000 * shortages;
            for segment in first..first + WAYS - 1 {
                insert(&cache, segment);
                assert!(cache.copy(key(segment), 0, &mut [], Stamp(1)));
            }
            (first + 100..first + 200).for_each(|segment| insert(&cache, segment));
        }
        assert_eq!(shortages, points, "after {uses} uses");
    }
}

#[test]
fn a_segment_that_comes_back_soon_after_its_eviction_starts_with_a_point() {
    let cache = one_set();
    (0..5 * WAYS).for_each(|segment| insert(&cache, segment));
    let (long_ago, lately) = (5, 3 * WAYS + 5);
    [long_ago, lately].into_iter().for_each(|segment| insert(&cache, segment));
    (100..200).for_each(|segment| insert(&cache, segment));
    assert_eq!(cached(&cache, 0..100), [lately]);
}

#[test]
fn a_scan_leaves_the_working_set_alone() {
    let cache = SegmentCache::new(4 << 20).unwrap();
    for segment in 0..200 {
        insert(&cache, segment);
        assert!(cache.copy(key(segment), 0, &mut [], Stamp(1)));
    }
    for segment in 1_000..11_000 {
        insert(&cache, segment);
        assert!(cache.copy(key(segment), 0, &mut [], Stamp(0)));
    }
    assert!((0..200).all(|segment| cache.copy(key(segment), 0, &mut [], Stamp(2))));
    assert!(cache.filled_bytes() <= 4 << 20);
}

#[test]
fn a_new_working_set_replaces_an_old_one() {
    let cache = SegmentCache::new(4 << 20).unwrap();
    for working_set in [0..300, 1_000..1_300] {
        for pass in 1..20 {
            for segment in working_set.clone() {
                if !cache.copy(key(segment), 0, &mut [], Stamp(pass)) {
                    insert(&cache, segment);
                }
            }
        }
        assert!(working_set.into_iter().all(|s| cache.copy(key(s), 0, &mut [], Stamp(0))));
    }
}

#[test]
fn readers_never_see_a_frame_half_replaced() {
    let cache = one_set();
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (cache, mut random) = (&cache, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                let mut hits = 0;
                for _ in 0..20_000 {
                    let segment = random.u64(..20);
                    match cache.words::<SEGMENT_WORDS>(key(segment), 0, Stamp(0)) {
                        Some(words) => {
                            assert!(words == [segment; SEGMENT_WORDS]);
                            hits += 1;
                        }
                        None => insert(cache, segment),
                    }
                }
                // Of the 20 segments 13 fit, so each thread both reads and replaces many.
                assert!((5_000..18_000).contains(&hits), "{hits} hits");
            });
        }
    });
}

#[test]
fn look_ahead_leaves_the_working_set_alone_however_full_the_set() {
    for with_points in [WAYS - 3, WAYS - 1, WAYS] {
        let cache = one_set();
        for segment in 0..with_points {
            insert(&cache, segment);
            assert!(cache.copy(key(segment), 0, &mut [], Stamp(1)));
        }
        // Each comes back soon after its eviction, and is used, which would earn a request points.
        for segment in (100..110).cycle().take(1000) {
            cache.insert(key(segment), &[], Stamp::READ_AHEAD);
            cache.copy(key(segment), 0, &mut [], Stamp::LOOK_AHEAD);
        }
        assert_eq!(cached(&cache, 0..WAYS), Vec::from_iter(0..with_points));
        let ahead = (100..110).filter(|&segment| holds(&cache, segment));
        assert_eq!(ahead.count() as u64, WAYS - with_points);
    }
}

#[test]
fn a_segment_that_was_read_ahead_is_as_if_its_first_user_had_read_it() {
    let cache = one_set();
    let users: [&[Stamp]; 4] =
        [&[], &[Stamp::LOOK_AHEAD], &[Stamp(7), Stamp(7)], &[Stamp(7), Stamp(8)]];
    for (segment, users) in (0..).zip(users) {
        cache.insert(key(segment), &[], Stamp::READ_AHEAD);
        assert!(users.iter().all(|&user| cache.copy(key(segment), 0, &mut [], user)));
    }
    (100..200).for_each(|segment| insert(&cache, segment));
    assert_eq!(cached(&cache, 0..4), [3]);
}

#[test]
fn what_was_read_ahead_is_counted_and_so_is_its_first_use() {
    let cache = one_set();
    for (segment, stamp) in [(1, Stamp::READ_AHEAD), (2, Stamp::READ_AHEAD), (3, Stamp::LOOK_AHEAD)]
    {
        cache.insert(key(segment), &[], stamp);
    }
    assert!(cache.copy(key(1), 0, &mut [], Stamp::LOOK_AHEAD));
    assert_eq!(cache.read_ahead(), (2, 0));
    for (segment, request) in [(2, 7), (2, 8), (3, 7)] {
        assert!(cache.copy(key(segment), 0, &mut [], Stamp(request)));
    }
    assert_eq!(cache.read_ahead(), (2, 1));
}
