//! One table, and what is to become of its two files on flash.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use syzring_files::catalog::inspect::index_ends;
use syzring_syzygy::table::seal;

use super::{checksums, copy, plan::Candidate};
use crate::{files::Table, jobs::Progress, partial, sealing::Sealer};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// No prefix is made longer than its table's index, and checksum files are no concern.
    Indexes,
    /// Whole tables too, within what the disk can spare. Checksum files count, and are made if it `seals`.
    Tail { seals: bool },
}

pub struct Entry<'a> {
    pub table: &'a Table,
    goal: Goal,
    pub prefix: PathBuf,
    checksums: Option<PathBuf>,
    /// `None` if the table is on flash already. After an error, its files are left alone.
    pub candidate: anyhow::Result<Option<Candidate>>,
    /// The size of its prefix before, and after.
    pub present_bytes: u64,
    pub bytes: u64,
    /// How much has to be read to make its checksum file.
    pub pass_bytes: u64,
}

impl<'a> Entry<'a> {
    /// Reads the table's header, and looks at what `folder` has for it.
    pub fn survey(table: &'a Table, folder: &Path, goal: Goal, is_slow: bool) -> Entry<'a> {
        let prefix = table.companion(folder, copy::SUFFIX);
        let present_bytes = partial::existing_bytes(&prefix);
        let candidate = || {
            let ends = index_ends(table.name, &File::open(&table.path)?)?;
            let mut candidate = Candidate::new(table.name, ends, table.bytes, present_bytes);
            if goal == Goal::Indexes {
                candidate.keep_to_index();
            }
            io::Result::Ok(is_slow.then_some(candidate))
        };
        let candidate = candidate().map_err(Into::into);
        let checksums = (goal != Goal::Indexes).then(|| table.companion(folder, seal::SUFFIX));
        let mut entry = Entry {
            table,
            goal,
            prefix,
            checksums,
            candidate,
            present_bytes,
            bytes: 0,
            pass_bytes: 0,
        };
        if entry.wanted_checksums().is_some_and(|it| checksums::at_hand(table, it).next().is_none())
        {
            entry.pass_bytes = table.bytes;
        }
        entry
    }

    fn wanted_checksums(&self) -> Option<&PathBuf> {
        self.checksums.as_ref().filter(|_| self.goal == Goal::Tail { seals: true })
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.checksums.iter().chain([&self.prefix])
    }

    /// The file that a report names.
    pub fn main_file(&self) -> &PathBuf {
        self.wanted_checksums()
            .filter(|_| self.bytes + self.present_bytes == 0)
            .unwrap_or(&self.prefix)
    }

    pub fn occupied_bytes(&self) -> u64 {
        self.files().map(|it| partial::occupied_bytes(it)).sum()
    }

    /// What it takes under any plan.
    pub fn fixed_bytes(&self) -> u64 {
        match (&self.candidate, self.wanted_checksums()) {
            (Err(_), _) => self.occupied_bytes(),
            (_, Some(_)) => seal::file_bytes(self.table.bytes),
            (_, None) => self.checksums.as_deref().map_or(0, partial::occupied_bytes),
        }
    }

    /// What its files will take.
    pub fn planned_bytes(&self) -> u64 {
        self.fixed_bytes() + if self.candidate.is_ok() { self.bytes } else { 0 }
    }

    /// A new prefix is written, and then read back.
    pub fn work_bytes(&self) -> u64 {
        self.pass_bytes + self.bytes * if self.bytes > self.present_bytes { 2 } else { 1 }
    }

    fn candidate(&self) -> anyhow::Result<Option<Candidate>> {
        self.candidate.as_ref().copied().map_err(|error| anyhow!("{error:#}"))
    }

    /// Its status in a dry run.
    pub fn foretell(&self) -> anyhow::Result<&'static str> {
        let is_cut = self.bytes < self.present_bytes;
        Ok(match (self.candidate()?, self.goal) {
            (None, _) | (_, Goal::Indexes) if is_cut => "to cut",
            (None, _) => "on flash",
            (Some(_), Goal::Indexes) if self.bytes > 0 => "planned",
            (Some(candidate), _) => candidate.extent(self.bytes).name(),
        })
    }

    /// Writes its files, once its prefix is no longer than planned. See [`copy::Copy`] for `slack_bytes`.
    pub fn carry_out(
        &self,
        sealer: &Sealer,
        slack_bytes: u64,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        let &Entry { table, ref prefix, bytes, .. } = self;
        let (is_slow, is_cut) = (self.candidate()?.is_some(), bytes < self.present_bytes);
        let sealed =
            self.wanted_checksums().map(|it| checksums::update(sealer, table, it, progress));
        let sealed = sealed.transpose()?.flatten();
        if bytes == 0 || !is_slow {
            let unsealed = if is_slow { "left out" } else { "on flash" };
            return Ok(if is_cut { "removed" } else { sealed.unwrap_or(unsealed) });
        }
        let checksums = match &self.checksums {
            Some(target) if sealed.is_none() => {
                checksums::find(table, &checksums::subject(table)?, target)
            }
            made => made.clone(),
        };
        let crcs = checksums.map(fs::read).transpose()?;
        let copy = copy::Copy { table, prefix, bytes, crcs, slack_bytes, turns: &sealer.turns };
        copy.update(progress).map(|status| if is_cut { "cut" } else { status })
    }
}
