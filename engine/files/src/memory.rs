//! How much memory this process may use.

use std::{fs, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// The machine's, or the limit of a cgroup if that is lower.
    pub bytes: u64,
    /// Whether that limit is on the process's own group, as in a container or a service. The memory
    /// has then been set aside for it.
    pub is_own: bool,
}

impl Memory {
    pub fn of_process() -> Memory {
        let machine = rustix::system::sysinfo();
        let bytes = machine.totalram as u64 * u64::from(machine.mem_unit);
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = cgroup_limits(&groups, Path::new("/sys/fs/cgroup"));
        let all = [Memory { bytes, is_own: false }].into_iter().chain(limits);
        all.min_by_key(|memory| memory.bytes).expect("there is the machine's")
    }
}

/// The limits of a process's groups and of those above them, in either version of cgroups.
fn cgroup_limits(groups: &str, root: &Path) -> impl Iterator<Item = Memory> {
    let files =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some((group, "", &["memory.max", "memory.high"][..])),
            ("memory", group) => Some((group, "memory", &["memory.limit_in_bytes"])),
            _ => None,
        });
    let paths = files.flat_map(move |(group, mount, names)| {
        let folders = Path::new(group).ancestors().map(move |it| root.join(mount).join(it));
        let folders = folders.filter(|folder| folder.is_dir()).enumerate();
        folders.flat_map(move |(up, it)| names.iter().map(move |name| (it.join(name), up == 0)))
    });
    paths.filter_map(|(path, is_own)| {
        Some(Memory { bytes: fs::read_to_string(path).ok()?.trim().parse().ok()?, is_own })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_may_be_on_any_group_above() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.high", "7\n"),
            ("c/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "9\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let limits = |groups| {
            Vec::from_iter(cgroup_limits(groups, root.path()).map(|it| (it.bytes, it.is_own)))
        };
        assert_eq!(limits("0::/a/b\n"), [(7, false)]);
        assert_eq!(limits("0::/c\n"), [(1, true)]);
        // A container sees its own group as the root.
        assert_eq!(limits("5:cpu:/c\n4:memory:/docker/1\n"), [(9, true)]);
    }
}
