//! Makes a folder on flash hold what a plan says: surveys the tables, plans, frees room, and writes.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde_json::json;
use syzring_files::catalog::Medium;

use super::{
    entry::{Entry, Goal},
    load::Load,
    outlook::Outlook,
    plan,
    room::{self, Claim},
};
use crate::{
    demand::{Sample, TrafficArgs},
    files::{self, Table},
    jobs::{self, Job, JobArgs, Progress},
    partial,
    sealing::Sealer,
    units,
};

/// Copies on the tables' own disk gain nothing. Without a budget they get only enough for a trial.
const TRIAL: ByteSize = ByteSize::gib(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct FillingArgs {
    /// The most that these tables' files may take there [default: what leaves a 32nd of the disk free]
    ///
    /// Those that are there already count, and are cut or removed to fit.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<ByteSize>,

    #[command(flatten)]
    demand: TrafficArgs,

    /// Show the plan, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

pub struct Filling<'a> {
    pub goal: Goal,
    /// A dry run needs none.
    pub folder: Option<&'a Path>,
    pub args: &'a FillingArgs,
}

impl Filling<'_> {
    pub fn run(&self, paths: &[PathBuf]) -> anyhow::Result<()> {
        let tables = files::served(files::find(paths)?);
        let (expected, hedged) = self.loads(&tables)?;
        let folder = self.folder.unwrap_or(Path::new(""));
        // The folder, or the one in which it will be made.
        let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
        let own = self.folder.and_then(|_| nearest.metadata().ok()).map(|it| it.dev());
        let examples = HashMap::<_, _>::from_iter(tables.iter().map(|it| (it.device, &it.path)));
        let media = examples.into_iter().map(|(device, path)| (device, Medium::of(path, device)));
        let slow = slow_devices(&Vec::from_iter(media), own);
        let mut entries = jobs::map_with_progress(
            self.args.jobs.jobs,
            &Vec::from_iter(&tables),
            "files",
            |table| Entry::survey(table, folder, self.goal, slow.contains(&table.device)),
        );

        let spare_bytes = match (self.goal, own) {
            (Goal::Tail { .. }, Some(own)) => {
                let most_bytes =
                    judge_disk(folder, Medium::of(nearest, own), slow.contains(&own), &entries);
                Some(room::default_budget(folder, nearest, &entries, most_bytes)?)
            }
            _ => None,
        };
        let budget_bytes = self.args.budget.map(|budget| budget.0).or(spare_bytes);
        self.plan(&mut entries, &hedged, budget_bytes)?;
        let outlook = Outlook::of(&entries, budget_bytes, &expected);
        if !self.args.jobs.json && budget_bytes.is_some() {
            jobs::say(&outlook);
        }
        if self.args.dry_run
            && own.is_some()
            && let Err(error) = partial::require_room(nearest, room::lacking_bytes(&entries))
        {
            tracing::warn!("{error}");
        }
        let follows_the_disk = self.args.budget.is_none() && spare_bytes.is_some();
        let claim =
            (!self.args.dry_run).then(|| Claim::make(folder, &mut entries, follows_the_disk));
        let (claim, at_once) =
            (claim.transpose()?, entries.len().clamp(1, self.args.jobs.jobs.get()));
        let slack_bytes = claim.as_ref().map_or(0, |it| it.left_bytes) / at_once as u64;

        // What gains the most for its time comes first, and a live server takes it up at once.
        let weights = hedged.weights();
        let haste = |it: &Entry| weights[&it.table.name] / (it.work_bytes() + 1) as f64;
        entries.sort_by(|a, b| haste(b).total_cmp(&haste(a)));
        let jobs = Vec::from_iter(entries.iter().map(|entry| {
            let file = if self.args.dry_run { &entry.prefix } else { entry.main_file() };
            Job { file: file.clone(), bytes: entry.bytes, input: entry }
        }));
        let (sealer, document) = (Sealer::new(&tables), json!({ "plan": outlook }));
        let work_bytes = |job: &Job<&Entry>| job.input.work_bytes();
        let carry_out = |Job { input: entry, .. }: &Job<&Entry>, progress: &mut Progress| {
            let status = match self.args.dry_run {
                true => entry.foretell(),
                false => entry.carry_out(&sealer, slack_bytes, progress),
            };
            status.with_context(|| entry.table.path.display().to_string())
        };
        let outcome = jobs::run_weighed(&self.args.jobs, document, &jobs, work_bytes, carry_out);
        claim.into_iter().for_each(Claim::end);
        outcome
    }

    /// The requests that are expected, and those to plan for.
    fn loads(&self, tables: &[Table]) -> anyhow::Result<(Load, Load)> {
        let names = BTreeSet::from_iter(tables.iter().map(|table| table.name));
        let estimate = Load::estimate(names.iter().copied());
        if self.args.demand.traffic.is_empty() {
            return Ok((estimate.clone(), estimate));
        }
        let variants = BTreeSet::from_iter(names.iter().map(|name| name.variant));
        let sample = Sample::read(&self.args.demand.traffic, &Vec::from_iter(variants), false)?;
        if !self.args.jobs.json {
            let Sample { requests, ignored_lines, .. } = sample;
            jobs::say(format_args!("Requests: {requests}. Other lines: {ignored_lines}."));
        }
        let load = Load::of(&sample);
        ensure!(
            load.weights().keys().any(|it| names.contains(it)),
            "the traffic reads none of these tables"
        );
        Ok((load.clone(), load.hedged(estimate)))
    }

    /// Gives each entry its size.
    fn plan(
        &self,
        entries: &mut [Entry],
        load: &Load,
        budget_bytes: Option<u64>,
    ) -> anyhow::Result<()> {
        let fixed_bytes: u64 = entries.iter().map(Entry::fixed_bytes).sum();
        let room_bytes = budget_bytes.unwrap_or(u64::MAX);
        ensure!(
            fixed_bytes <= room_bytes || self.goal == Goal::Indexes,
            "the checksum files, with those of any unreadable tables, take {}, and the budget is {}",
            ByteSize(fixed_bytes),
            ByteSize(room_bytes)
        );
        if budget_bytes.is_none() {
            entries.iter_mut().for_each(|entry| entry.bytes = entry.present_bytes);
        }
        let (sizes, candidates): (Vec<_>, Vec<_>) = (entries.iter_mut())
            .filter_map(|it| Some((&mut it.bytes, (*it.candidate.as_ref().ok()?)?)))
            .unzip();
        let planned = plan::share_out(&candidates, load, room_bytes.saturating_sub(fixed_bytes));
        sizes.into_iter().zip(planned).for_each(|(size, bytes)| *size = bytes);
        Ok(())
    }
}

/// Warns if the folder's disk is no faster than the tables'. Returns the most to put there unasked.
fn judge_disk(folder: &Path, medium: Medium, has_the_tables: bool, entries: &[Entry]) -> u64 {
    let folder = folder.display();
    if has_the_tables {
        tracing::warn!("{folder} is on the tables' own disk, where copies gain nothing");
        return TRIAL.0 + entries.iter().map(Entry::fixed_bytes).sum::<u64>();
    } else if medium == Medium::HardDisk {
        tracing::warn!("{folder} is on a hard disk");
    }
    u64::MAX
}

/// Those of the tables' file systems that are neither flash nor the folder's `own`.
///
/// If there are none, the copies may be meant for a faster drive, or else for another machine.
fn slow_devices(media: &[(u64, Medium)], own: Option<u64>) -> BTreeSet<u64> {
    let slowness = |&(device, medium): &(u64, Medium)| match Some(device) == own {
        true => 0,
        false => 1 + u8::from(medium != Medium::Flash),
    };
    let most = media.iter().map(slowness).max();
    media.iter().filter(|it| Some(slowness(it)) == most).map(|it| it.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_room_goes_to_tables_that_are_on_flash_already() {
        use Medium::*;
        for (media, expected) in [
            (&[(0, Flash), (1, HardDisk), (2, Flash), (3, Unknown)][..], &[1, 3][..]),
            (&[(0, VirtualDisk), (1, Unknown)], &[1]),
            (&[(0, Flash), (1, Flash)], &[1]),
            (&[(0, Flash)], &[0]),
        ] {
            assert_eq!(Vec::from_iter(slow_devices(media, Some(0))), expected, "{media:?}");
        }
    }
}
