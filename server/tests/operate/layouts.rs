//! `syzring download`, from mirrors of other layouts and of other variants.

use std::fs;

use tempfile::TempDir;

use crate::{
    download::{assert_holds, download},
    harness::{finish, folder_with, generated_tables},
    mirrors::*,
    support::*,
};

/// The files of a mirror, which has each 3-piece table in the folder that `place` names.
pub fn site(place: impl Fn(&str) -> &'static str) -> TempDir {
    let site = TempDir::new().unwrap();
    for name in names_in(generated_tables()).iter().filter(|name| name.contains(".rtb")) {
        let folder = site.path().join(place(name));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), another_version(name)).unwrap();
    }
    site
}

#[test]
fn the_usual_layouts_need_no_index_pages() {
    for place in ["3-4-5", ""] {
        let (folder, site) = (TempDir::new().unwrap(), site(|_| place));
        let mirror = without_pages(&site);
        download(&folder, &mirror, "--pieces 3 --jobs 1", 0);
        assert_holds(&folder, 10);
        assert!(mirror.requests().iter().all(|request| !request.name().is_empty()));

        let report = download(&TempDir::new().unwrap(), &mirror, "KRvK --unrounded", 1);
        assert_eq!(with_status(&report, "failed"), ["KRvK.rtbz"]);
    }
}

#[test]
fn index_pages_lead_to_any_folder_but_to_unrounded_tables_only_on_request() {
    let site = site(|name| if name.ends_with('w') { "results/small ones" } else { "distances" });
    let exact = site.path().join("small-DTZ-nr/rook");
    fs::create_dir_all(&exact).unwrap();
    fs::write(exact.join("KRvK.rtbz"), unrounded_version("KRvK.rtbz")).unwrap();

    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::of(site.path()));
    download(&folder, &mirror, "--pieces 3", 0);
    assert_holds(&folder, 10);
    assert_eq!(mirror.requests().iter().filter(|it| it.path == "/").count(), 1);

    let folder = TempDir::new().unwrap();
    let report = download(&folder, &mirror, "KRvK KQvK --unrounded", 1);
    assert_eq!(with_status(&report, "failed"), ["KQvK.rtbz"]);
    assert!(fs::read(folder.path().join("KRvK.rtbz")).unwrap() == unrounded_version("KRvK.rtbz"));

    let report = download(&TempDir::new().unwrap(), &without_pages(&site), "KRvK", 1);
    assert!(report.to_string().contains("no index page"), "{report}");
}

#[test]
fn the_likeliest_known_folder_wins_whatever_was_found_before() {
    for rival in ["old", "3-4-5", ""] {
        let site = site(|name| if name.starts_with("KN") { "odd" } else { "3-4-5-dtz" });
        let (folder, rival) = (TempDir::new().unwrap(), site.path().join(rival));
        fs::create_dir_all(&rival).unwrap();
        fs::rename(site.path().join("odd/KNvK.rtbz"), rival.join("KNvK.rtbz")).unwrap();
        fs::write(rival.join("KRvK.rtbz"), unrounded_version("KRvK.rtbz")).unwrap();
        download(&folder, &Mirror::of(site.path()), "KNvK KRvK -j 1", 0);
        assert_holds(&folder, 4);
    }
}

#[test]
fn index_pages_are_tried_again() {
    let site = site(|_| "odd");
    for (retries, code) in [(1, 1), (2, 0)] {
        let mirror = Mirror::of(site.path());
        mirror.change(|it, reply| refuse_if(it.path == "/" && it.repeat < 2, 500, reply));
        let arguments = format!("KRvK --wdl-only --retries {retries}");
        download(&TempDir::new().unwrap(), &mirror, &arguments, code);
    }
}

#[test]
fn a_pause_that_an_index_page_asks_for_holds_for_the_tables_too() {
    let mirror = Mirror::empty();
    mirror.change(|request, reply| {
        if request.path == "/" {
            *reply = Reply::new(429, &[("retry-after", "100000")], "");
        }
    });
    let report = download(&TempDir::new().unwrap(), &mirror, "KRvK --retries 0 --jobs 1", 1);
    assert!(report.to_string().contains("more than a day"), "{report}");
    assert_eq!(mirror.requests().pop().unwrap().path, "/");
}

#[test]
fn a_mirror_that_is_a_folder_of_unrounded_tables_gives_them_with_or_without_the_flag() {
    let site = site(|_| "3-4-5-dtz-nr");
    let mirror = without_pages(&site);
    for flag in ["", "--unrounded"] {
        let folder = TempDir::new().unwrap();
        run(
            &folder,
            &format!("download KRvK --out . --mirror {}/3-4-5-dtz-nr/ {flag}", mirror.address),
            0,
        );
        assert_holds(&folder, 2);
    }
}

#[test]
fn a_list_that_lacks_the_mirrors_name_for_an_antichess_table_stops_the_download() {
    let (folder, site) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::write(site.path().join("RvN.stbw"), [0; 80]).unwrap();
    fs::write(folder.path().join("list"), listed("RvN.gtbw", &[0; 80])).unwrap();
    let mirror = without_pages(&site);
    let arguments = "download RvN --variant antichess --wdl-only --sha256 list --out . --mirror";
    for _ in ["absent", "damaged"] {
        let finished = run(&folder, &format!("{arguments} {}", mirror.address), 1);
        assert!(format!("{finished:?}").contains("list lacks RvN.stbw"), "{finished:#?}");
        assert!(mirror.gets_of("RvN.stbw").is_empty());
        fs::write(folder.path().join("RvN.gtbw"), [1; 80]).unwrap();
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_repaired_antichess_table_takes_the_mirrors_name_in_shared() {
    let mirror = without_pages(shared("tables/antichess"));
    for bytes in [7, 80] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("RvN.gtbw"), vec![0; bytes]).unwrap();
        download(&folder, &mirror, "RvN --variant antichess --wdl-only", 0);
        assert_eq!(downloads_in(&folder), ["RvN.stbw"]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_variants_in_shared_arrive_under_the_mirrors_names_and_beside_the_data_folder() {
    for (variant, pieces, count) in [("atomic", 4, 70), ("antichess", 3, 294)] {
        let (home, tables) = (TempDir::new().unwrap(), shared("tables").join(variant));
        let mirror = without_pages(&tables);
        let arguments =
            format!("download --variant {variant} --pieces {pieces} --mirror {}", mirror.address);
        for status in ["downloaded", "present"] {
            let finished =
                finish(command(&home, &arguments).env("XDG_DATA_HOME", home.path()), b"");
            assert!(finished.stdout.contains(&format!("\n{count} {status};")), "{finished:#?}");
        }
        let folder = home.path().join("syzring").join(variant);
        for name in downloads_in(&folder) {
            assert!(fs::read(folder.join(&name)).unwrap() == fs::read(tables.join(&name)).unwrap());
        }
        let report = run(&folder, &format!("doctor --io pread --{variant} ."), 0);
        assert!(!report.stdout.contains("missing"), "{report:#?}");
    }
}

#[test]
fn a_budget_names_a_mistyped_mirror_after_few_requests() {
    let (nothing, folder) = (TempDir::new().unwrap(), folder_with("KRvK"));
    let mirror = without_pages(&nothing);
    let failed =
        run(&folder, &format!("download --out . --budget 1TiB --mirror {}", mirror.address), 1);
    assert!(
        failed.stderr.contains("gives no table at all") && failed.stderr.contains("404"),
        "{failed:?}"
    );
    assert!(mirror.requests().len() < 250, "{}", mirror.requests().len());
}
