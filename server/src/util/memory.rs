//! How much memory this process may use.

use std::{fs, path::Path};

/// The machine's memory, or the limit of the process's cgroup if that is lower.
pub fn limit_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = cgroup_limits(&groups, Path::new("/sys/fs/cgroup"));
    limits.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min)
}

/// The limits of a process's groups and of those above them, in either version of cgroups.
fn cgroup_limits(groups: &str, root: &Path) -> impl Iterator<Item = u64> {
    let files =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some((group, "", &["memory.max", "memory.high"][..])),
            ("memory", group) => Some((group, "memory", &["memory.limit_in_bytes"])),
            _ => None,
        });
    let paths = files.flat_map(move |(group, mount, names)| {
        let folders = Path::new(group).ancestors().map(move |it| root.join(mount).join(it));
        folders.flat_map(move |folder| names.iter().map(move |name| folder.join(name)))
    });
    paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok())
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
        let limits = |groups| Vec::from_iter(cgroup_limits(groups, root.path()));
        assert_eq!(limits("0::/a/b\n"), [7]);
        // A container sees its own group as the root.
        assert_eq!(limits("5:cpu:/c\n4:memory:/docker/1\n"), [9]);
    }
}
