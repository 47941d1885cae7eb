//! Files that change under a running engine, and reloads.

use std::{
    fs::{self, File},
    future::poll_fn,
    io,
    os::unix::fs::FileExt,
    path::Path,
    pin::pin,
    task::Poll,
    thread,
    time::{Duration, UNIX_EPOCH},
};

use syzring_engine::{Backend, Catalog, Config, LocalEngine, ProbeError, Storage, Tablebase};

use crate::{
    files::{Damage, VICTIM, back_ends, check_all, cut, only_the_victim_fails, replace},
    questions::{Kind, Question},
    simulation::{eventually, with_engine},
    tables::{MADE_UP, catalog_of, config, copy_of},
};

/// Those in which a read can fail. With a memory map it would end the process.
fn reading_back_ends() -> impl Iterator<Item = Config> {
    back_ends().filter(|config| config.io != Backend::Mmap)
}

fn touch(path: &Path) {
    let later = path.metadata().unwrap().modified().unwrap() + Duration::from_secs(1);
    File::open(path).unwrap().set_modified(later).unwrap();
}

#[test]
fn a_table_that_changes_before_it_is_opened_is_an_error_until_a_reload() {
    let damages: [Damage; 2] = [
        (|path| fs::remove_file(path).unwrap(), "No such file"),
        (|path| cut(path, 64_016), "has changed"),
    ];
    let folder = copy_of(MADE_UP.folder());
    let victim = folder.path().join(VICTIM);
    for (damage, cause) in damages {
        for config in back_ends() {
            // File times are coarse.
            File::open(&victim).unwrap().set_modified(UNIX_EPOCH).unwrap();
            let tablebase = Tablebase::new(catalog_of(folder.path()), config).unwrap();
            damage(&victim);
            let work = async |engine: LocalEngine| {
                let error = only_the_victim_fails(&engine).await;
                assert!(matches!(error, ProbeError::Read { .. }), "{error}");
                assert!(error.to_string().contains(cause), "{error}");

                fs::copy(MADE_UP.folder().join(VICTIM), &victim).unwrap();
                tablebase.reload(catalog_of(folder.path()));
                check_all(&engine, &MADE_UP.cases).await;
            };
            with_engine(&tablebase, work);
        }
    }
}

/// Opens all the tables without caching them, lets `change` at the victim, and goes on to `then`.
fn while_open(mut config: Config, change: impl Fn(&Path), then: impl AsyncFn(&LocalEngine)) {
    let folder = copy_of(MADE_UP.folder());
    config.block_cache_bytes = 0;
    let work = async |engine: LocalEngine| {
        check_all(&engine, &MADE_UP.cases).await;
        change(&folder.path().join(VICTIM));
        then(&engine).await;
    };
    let tablebase = Tablebase::new(catalog_of(folder.path()), config).unwrap();
    with_engine(&tablebase, work);
}

#[test]
fn an_open_table_that_is_truncated_gives_errors() {
    for (direct, peek) in [(false, false), (true, false), (false, true)] {
        for mut config in reading_back_ends() {
            (config.direct, config.peek) = (direct, peek);
            while_open(
                config,
                |path| cut(path, 5000),
                async |engine| {
                    let error = only_the_victim_fails(engine).await;
                    assert!(matches!(error, ProbeError::Read { .. }), "{error}");
                },
            );
        }
    }
}

#[test]
fn an_open_table_that_is_written_over_gives_errors() {
    let write_over = |path: &Path| {
        let (file, len) =
            (File::options().write(true).open(path).unwrap(), path.metadata().unwrap().len());
        file.write_all_at(&vec![0; len as usize / 2], len / 2).unwrap();
        // File times are coarse.
        file.set_modified(UNIX_EPOCH).unwrap();
    };
    for mut config in back_ends().chain([Config::default()]) {
        for (trust, cause) in [(false, "checksum"), (true, "has changed")] {
            config.trust = trust;
            while_open(config.clone(), write_over, async |engine| {
                let error = only_the_victim_fails(engine).await;
                assert!(error.to_string().contains(cause), "{error}");
            });
        }
    }
}

#[test]
fn an_open_table_that_is_removed_or_replaced_is_still_read() {
    let changes: [fn(&Path); 2] =
        [|path| fs::remove_file(path).unwrap(), |path| replace(path, &[0; 80])];
    for change in changes {
        for config in back_ends() {
            while_open(config, change, async |engine| check_all(engine, &MADE_UP.cases).await);
        }
    }
}

#[test]
fn a_reload_keeps_what_is_unchanged_and_forgets_the_rest() {
    let question = Question::new("7k/8/8/8/8/8/1R6/K7 w - - 0 1", Kind::Dtz);
    let folder = copy_of(MADE_UP.folder());
    let table = folder.path().join("KRvK.rtbz");
    let tablebase = Tablebase::new(catalog_of(folder.path()), config(|c| c.peek = false)).unwrap();
    let reload = || tablebase.reload(catalog_of(folder.path()));
    let work = async |engine: LocalEngine| {
        let answer = question.ask(&mut engine.request()).await.unwrap();
        reload();
        let mut old = engine.request();
        assert_eq!((question.ask(&mut old).await.unwrap(), old.cost().reads), (answer.clone(), 0));

        let sound = fs::read(&table).unwrap();
        replace(&table, &vec![0; sound.len()]);
        File::open(&table).unwrap().set_modified(UNIX_EPOCH).unwrap();
        reload();
        let replaced = question.ask(&mut engine.request()).await;
        assert!(matches!(replaced, Err(ProbeError::Corrupt { .. })), "{replaced:?}");

        fs::remove_file(&table).unwrap();
        reload();
        let removed = question.ask(&mut engine.request()).await;
        assert!(matches!(removed, Err(ProbeError::MissingTable { .. })), "{removed:?}");
        // A request that is kept sees reloads too.
        let kept = question.ask(&mut old).await;
        assert!(matches!(kept, Err(ProbeError::MissingTable { .. })), "{kept:?}");

        replace(&table, &sound);
        reload();
        assert_eq!(question.ask(&mut engine.request()).await.unwrap(), answer);
    };
    with_engine(&tablebase, work);
}

#[test]
fn a_reload_notices_a_repair_that_keeps_the_size_and_the_date() {
    let in_place: fn(&Path, &[u8]) = |path, bytes| {
        // File times are coarse.
        thread::sleep(Duration::from_millis(20));
        fs::write(path, bytes).unwrap();
    };
    for repair in [replace, in_place] {
        let folder = copy_of(MADE_UP.folder());
        let victim = folder.path().join(VICTIM);
        let sound = fs::read(&victim).unwrap();
        // Its end stays as it is, so only the inode and the time of change tell.
        let mut damaged = sound.clone();
        damaged[..sound.len() / 2].fill(0);
        let put = |write: fn(&Path, &[u8]), bytes| {
            write(&victim, bytes);
            File::open(&victim).unwrap().set_modified(UNIX_EPOCH).unwrap();
        };
        put(replace, &damaged);
        let tablebase = Tablebase::new(catalog_of(folder.path()), Config::default()).unwrap();
        with_engine(&tablebase, async |engine| {
            only_the_victim_fails(&engine).await;
            put(repair, &sound);
            tablebase.reload(catalog_of(folder.path()));
            check_all(&engine, &MADE_UP.cases).await;
        });
    }
}

#[test]
fn a_touch_changes_nothing() {
    for config in back_ends().chain([Config::default()]) {
        while_open(config.clone(), touch, async |engine| check_all(engine, &MADE_UP.cases).await);

        let folder = copy_of(MADE_UP.folder());
        let tablebase = Tablebase::new(catalog_of(folder.path()), config).unwrap();
        touch(&folder.path().join(VICTIM));
        with_engine(&tablebase, async |engine| check_all(&engine, &MADE_UP.cases).await);
    }
}

#[test]
fn files_that_were_added_as_stored_can_be_read_as_local_ones() {
    let mut catalog = Catalog::new();
    for entry in MADE_UP.folder().read_dir().unwrap().flatten() {
        catalog.add_stored(entry.path(), entry.metadata().unwrap().len()).unwrap();
    }
    let tablebase = Tablebase::new(catalog, Config::default()).unwrap();
    with_engine(&tablebase, async |engine| check_all(&engine, &MADE_UP.cases).await);
}

#[test]
fn a_question_under_way_finishes_with_the_tables_that_it_began_with() {
    /// Its reads are tasks of the question's own thread, so none can end within the first poll.
    struct Files;
    impl Storage for Files {
        async fn read_at(&self, path: &Path, offset: u64, to: &mut [u8]) -> io::Result<usize> {
            File::open(path)?.read_at(to, offset)
        }
    }
    let tablebase =
        Tablebase::with_storage(MADE_UP.catalog.clone(), Config::default(), Files).unwrap();
    with_engine(&tablebase, async |engine| {
        let mut request = engine.request();
        let mut question = pin!(MADE_UP.cases[0].check(&mut request));
        assert!(poll_fn(|context| Poll::Ready(question.as_mut().poll(context))).await.is_pending());
        tablebase.reload(Catalog::new());
        question.await;
    });
}

#[test]
fn an_idle_engine_keeps_no_replaced_table_open() {
    let folder = copy_of(MADE_UP.folder());
    let has_one_open = || {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let mut files = descriptors.filter_map(|descriptor| descriptor.path().read_link().ok());
        files.any(|file| file.starts_with(&folder))
    };
    let tablebase = Tablebase::new(catalog_of(folder.path()), Config::default()).unwrap();
    with_engine(&tablebase, async |engine| {
        let mut kept = engine.request();
        MADE_UP.cases[0].check(&mut kept).await;
        assert!(has_one_open());
        tablebase.reload(Catalog::new());
        eventually(|| !has_one_open()).await;
    });
}

#[test]
fn an_opening_that_hangs_shows_in_the_statistics_and_has_a_bounded_queue() {
    let question = Question::new("7k/8/8/8/8/8/1R6/K7 w - - 0 1", Kind::Wdl);
    let folder = copy_of(MADE_UP.folder());
    let tablebase = Tablebase::new(catalog_of(folder.path()), Config::default()).unwrap();
    let stalled_for = || tablebase.statistics().devices[0].stalled_for;
    // Opening a FIFO waits for its other end.
    let table = folder.path().join("KRvK.rtbw");
    fs::remove_file(&table).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &table, 0o600.into()).unwrap();
    with_engine(&tablebase, async |engine| {
        let patience = Duration::from_millis(20);
        let mut request = engine.request().deadline(std::time::Instant::now() + patience);
        assert!(matches!(question.ask(&mut request).await, Err(ProbeError::TimedOut)));
        eventually(|| stalled_for() > patience).await;

        let mut requests: Vec<_> = (0..3000).map(|_| engine.request()).collect();
        let mut asked: Vec<_> = requests.iter_mut().map(|it| Box::pin(question.ask(it))).collect();
        let refused = poll_fn(|context| {
            let mut polls = asked.iter_mut().map(|question| question.as_mut().poll(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        assert!(matches!(refused.await, Err(ProbeError::Overloaded)));

        let _other_end = File::create(&table).unwrap();
        eventually(|| stalled_for().is_zero()).await;
    });
}
