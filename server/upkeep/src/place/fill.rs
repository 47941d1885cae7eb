//! Makes a folder on flash hold what a plan says: surveys the tables, plans, frees room, and writes.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use serde_json::json;
use syzring_files::catalog::{Medium, inspect::index_ends};
use syzring_syzygy::table::seal;

use super::{
    checksums, copy,
    load::Load,
    outlook::Outlook,
    plan::{self, Candidate},
};
use crate::{
    demand::Sample,
    files::{self, Table},
    jobs::{self, Job, JobArgs, Progress},
    partial,
    sealing::Sealer,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// No prefix is made longer than its table's index.
    Indexes,
    /// Whole tables too, within what the disk can spare, and perhaps checksum files.
    Tail { seals: bool },
}

pub struct Filling<'a> {
    pub goal: Goal,
    pub folder: &'a Path,
    pub budget: Option<ByteSize>,
    pub traffic: &'a [PathBuf],
    pub dry_run: bool,
    pub jobs: &'a JobArgs,
}

/// One table, and what is to become of its two files.
pub(super) struct Entry<'a> {
    pub table: &'a Table,
    prefix: PathBuf,
    /// `None` if none is wanted.
    pub checksums: Option<PathBuf>,
    /// `None` if the table is on flash already. After an error, its files are left alone.
    pub candidate: anyhow::Result<Option<Candidate>>,
    /// The size of its prefix before, and after.
    pub present_bytes: u64,
    pub bytes: u64,
    /// How much has to be read to make its checksum file.
    pub pass_bytes: u64,
}

impl Entry<'_> {
    fn occupied_bytes(&self) -> u64 {
        self.checksums.iter().chain([&self.prefix]).map(|it| partial::occupied_bytes(it)).sum()
    }

    /// What its files will take.
    pub fn planned_bytes(&self) -> u64 {
        match (&self.candidate, &self.checksums) {
            (Err(_), _) => self.occupied_bytes(),
            (_, Some(_)) => self.bytes + seal::file_bytes(self.table.bytes),
            (_, None) => self.bytes,
        }
    }

    /// A new prefix is written, and then read back.
    fn work_bytes(&self) -> u64 {
        self.pass_bytes + self.bytes * if self.bytes == self.present_bytes { 1 } else { 2 }
    }
}

impl Filling<'_> {
    pub fn run(&self, paths: &[PathBuf]) -> anyhow::Result<()> {
        let tables = files::served(files::find(paths)?);
        let estimate = Load::estimate(tables.iter().map(|table| table.name));
        let (expected, hedged) = if self.traffic.is_empty() {
            (estimate.clone(), estimate)
        } else {
            let variants = BTreeSet::from_iter(tables.iter().map(|table| table.name.variant));
            let load = Load::of(&Sample::read(self.traffic, &Vec::from_iter(variants), false)?);
            (load.clone(), load.hedged(estimate))
        };
        let slow_devices = self.slow_devices(&tables)?;
        let tables_in_order = Vec::from_iter(&tables);
        let mut entries =
            jobs::map_with_progress(self.jobs.jobs, &tables_in_order, "files", |table| {
                self.survey(table, slow_devices.contains(&table.device))
            });

        let budget_bytes = self.plan(&mut entries, &hedged)?;
        let outlook = Outlook::of(&entries, budget_bytes, &expected);
        if !self.jobs.json && budget_bytes.is_some() {
            jobs::say(&outlook);
        }
        if !self.dry_run {
            self.make_room(&mut entries)?;
        }

        // What gains the most for its time comes first, and a live server takes it up at once.
        let weights = hedged.weights();
        let haste = |it: &Entry| weights[&it.table.name] / (it.work_bytes() + 1) as f64;
        entries.sort_by(|a, b| haste(b).total_cmp(&haste(a)));
        let jobs = Vec::from_iter(entries.iter().map(|entry| {
            let has_no_prefix = entry.bytes + entry.present_bytes == 0 && !self.dry_run;
            let file = entry.checksums.as_ref().filter(|_| has_no_prefix).unwrap_or(&entry.prefix);
            Job { file: file.clone(), bytes: entry.bytes, input: entry }
        }));
        let (sealer, document) = (Sealer::new(&tables), json!({ "plan": outlook }));
        let work_bytes = |job: &Job<&Entry>| job.input.work_bytes();
        jobs::run_weighed(self.jobs, document, &jobs, work_bytes, |Job { input, .. }, progress| {
            self.carry_out(input, &sealer, progress)
                .with_context(|| input.table.path.display().to_string())
        })
    }

    /// The folder, or the one in which it will be made.
    fn nearest_folder(&self) -> &Path {
        self.folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."))
    }

    /// The file systems whose tables gain from a copy.
    fn slow_devices(&self, tables: &[Table]) -> anyhow::Result<BTreeSet<u64>> {
        let (folder, name) = (self.nearest_folder(), self.folder.display());
        let own = folder.metadata().with_context(|| format!("cannot inspect {name}"))?.dev();
        let examples = HashMap::<_, _>::from_iter(tables.iter().map(|it| (it.device, &it.path)));
        let media =
            HashMap::from_iter(examples.into_iter().map(|(it, path)| (it, Medium::of(path, it))));
        let is_asked_for = self.goal == Goal::Indexes || self.budget.is_some();
        let slow = slow_devices(&media, own, is_asked_for);
        if self.goal != Goal::Indexes {
            if Medium::of(folder, own) == Medium::HardDisk {
                tracing::warn!("{name} is on a hard disk");
            } else if slow.contains(&own) {
                tracing::warn!("{name} is on the tables' own disk, where copies gain nothing");
            }
        }
        Ok(slow)
    }

    fn survey<'a>(&self, table: &'a Table, is_slow: bool) -> Entry<'a> {
        let prefix = table.companion(self.folder, copy::SUFFIX);
        let present_bytes = partial::existing_bytes(&prefix);
        let candidate = || {
            let ends = index_ends(table.name, &File::open(&table.path)?)?;
            let mut candidate = Candidate::new(table.name, ends, table.bytes, present_bytes);
            if self.goal == Goal::Indexes {
                candidate.keep_to_index();
            }
            io::Result::Ok(is_slow.then_some(candidate))
        };
        let seals = self.goal == Goal::Tail { seals: true };
        let checksums = seals.then(|| table.companion(self.folder, seal::SUFFIX));
        let lacks = checksums.iter().any(|it| checksums::at_hand(table, it).next().is_none());
        let (candidate, pass_bytes) =
            (candidate().map_err(Into::into), table.bytes * u64::from(lacks));
        Entry { table, prefix, checksums, candidate, present_bytes, bytes: 0, pass_bytes }
    }

    /// Gives each entry its size, and returns the budget.
    fn plan(&self, entries: &mut [Entry], load: &Load) -> anyhow::Result<Option<u64>> {
        let budget_bytes = match (self.budget, self.goal) {
            (Some(budget), _) => Some(budget.0),
            (None, Goal::Indexes) => None,
            (None, Goal::Tail { .. }) => {
                let occupied = entries.iter().map(Entry::occupied_bytes).sum();
                Some(partial::spare_bytes(
                    self.nearest_folder(),
                    occupied,
                    2 * entries.len() as u64,
                )?)
            }
        };
        let fixed_bytes: u64 = entries.iter().map(Entry::planned_bytes).sum();
        let room_bytes = budget_bytes.unwrap_or(u64::MAX);
        ensure!(
            fixed_bytes <= room_bytes || self.goal != Goal::Tail { seals: true },
            "the checksum files alone take {}, and the budget is {}",
            ByteSize(fixed_bytes),
            ByteSize(room_bytes)
        );
        let (sizes, candidates): (Vec<_>, Vec<_>) = (entries.iter_mut())
            .filter_map(|it| Some((&mut it.bytes, (*it.candidate.as_ref().ok()?)?)))
            .unzip();
        let planned = plan::share_out(&candidates, load, room_bytes.saturating_sub(fixed_bytes));
        sizes.into_iter().zip(planned).for_each(|(size, bytes)| *size = bytes);
        Ok(budget_bytes)
    }

    /// Removes every prefix that must shrink before any is written, so that the budget always holds.
    fn make_room(&self, entries: &mut [Entry]) -> anyhow::Result<()> {
        let lacking = |entries: &[Entry]| {
            let [planned, occupied] = [Entry::planned_bytes, Entry::occupied_bytes]
                .map(|bytes| entries.iter().map(bytes).sum::<u64>());
            planned.saturating_sub(occupied)
        };
        partial::create_folder(self.folder)?;
        partial::require_room(self.folder, lacking(entries))?;
        for entry in entries.iter_mut().filter(|entry| entry.candidate.is_ok()) {
            if let Err(error) = copy::make_room(&entry.prefix, entry.bytes) {
                entry.candidate = Err(error);
            }
        }
        copy::await_room(self.folder, lacking(entries))
    }

    fn carry_out(
        &self,
        entry: &Entry,
        sealer: &Sealer,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        let &Entry { table, ref prefix, ref checksums, bytes, present_bytes, .. } = entry;
        let candidate = entry.candidate.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let is_cut = bytes < present_bytes;
        if self.dry_run {
            return Ok(match (candidate, self.goal) {
                (None, _) => "on flash",
                (Some(_), Goal::Indexes) if is_cut => "to cut",
                (Some(_), Goal::Indexes) if bytes > 0 => "planned",
                (Some(candidate), _) => candidate.extent(bytes).name(),
            });
        }
        let sealed = checksums.as_ref().map(|it| checksums::update(sealer, table, it, progress));
        let sealed = sealed.transpose()?.flatten();
        if bytes == 0 {
            let unsealed = if candidate.is_some() { "left out" } else { "on flash" };
            return Ok(if is_cut { "removed" } else { sealed.unwrap_or(unsealed) });
        }
        let checksums = checksums.as_deref().filter(|_| sealed.is_some());
        let status = copy::Copy { table, prefix, bytes, checksums, turns: &sealer.turns }
            .update(progress)?;
        Ok(if is_cut { "cut" } else { status })
    }
}

/// Those of the tables' file systems that are neither flash nor the folder's `own`.
///
/// If there are none, the copies may be meant for a faster drive or for another machine. Only a copy
/// onto the same flash is then not made unless it `is_asked_for`.
fn slow_devices(media: &HashMap<u64, Medium>, own: u64, is_asked_for: bool) -> BTreeSet<u64> {
    let devices = |is_slow: &dyn Fn(u64, Medium) -> bool| {
        BTreeSet::from_iter(media.iter().filter(|it| is_slow(*it.0, *it.1)).map(|it| *it.0))
    };
    let slow = devices(&|device, medium| device != own && medium != Medium::Flash);
    if !slow.is_empty() {
        return slow;
    }
    devices(&|device, medium| is_asked_for || device != own || medium != Medium::Flash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_room_goes_to_tables_that_are_on_flash_already() {
        use Medium::*;
        // The folder is on device 0.
        for (media, is_asked_for, expected) in [
            (&[(0, Flash), (1, HardDisk), (2, Flash), (3, Unknown)][..], true, &[1, 3][..]),
            (&[(0, VirtualDisk), (1, Unknown)], true, &[1]),
            (&[(0, Flash), (1, Flash)], false, &[1]),
            (&[(0, Flash)], false, &[]),
            (&[(0, Flash)], true, &[0]),
            (&[(0, VirtualDisk)], false, &[0]),
        ] {
            let slow = slow_devices(&media.iter().copied().collect(), 0, is_asked_for);
            assert_eq!(Vec::from_iter(slow), expected, "{media:?}");
        }
    }
}
