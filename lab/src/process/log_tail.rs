//! The last words of a process.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// As much as a kubelet keeps of a container's last words.
const LAST_BYTES: u64 = 4096;

/// The end of a log. Go prints every goroutine's stack after the reason why it died, so where
/// there is such a dump, these are the lines up to its start.
pub fn last_lines(log: &Path) -> std::io::Result<String> {
    const SEARCHED: u64 = 4 << 20;
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(SEARCHED),
    ))?;
    let mut bytes = Vec::new();
    file.take(SEARCHED).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    let is_stack = |line: &&str| line.starts_with("goroutine ") && line.ends_with("]:");
    let is_death = |line: &&str| {
        let fatal_klog = line.strip_prefix('F');
        fatal_klog.is_some_and(|rest| rest.starts_with(['0', '1']))
            || line.starts_with("panic: ")
            || line.starts_with("fatal error: ")
    };
    let death = lines.iter().rposition(is_death).unwrap_or(lines.len());
    let stack = lines.iter().skip(death).position(is_stack);
    // The first frames say where it happened.
    let end = stack.map_or(lines.len(), |offset| death + offset + 7);
    let mut room = LAST_BYTES as usize;
    let mut kept = Vec::new();
    for line in lines.iter().take(end).rev().take(20) {
        if line.len() > room && !kept.is_empty() {
            break;
        }
        kept.push(&line[..line.floor_char_boundary(room)]);
        room = room.saturating_sub(line.len() + 1);
    }
    kept.reverse();
    Ok(kept.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_dump_does_not_bury_the_cause() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let stacks = "goroutine 1 [running]:\nmain.main()\n\tmain.go:7\n\n".repeat(500);
        for cause in [
            "F0102 03:04:05.000006 1 main.go:7] no cloud",
            "panic: nil map",
        ] {
            std::fs::write(&log, format!("{}{cause}\n{stacks}", "noise\n".repeat(99))).unwrap();
            let lines = last_lines(log.path()).unwrap();
            assert!(lines.contains(cause) && lines.contains("main.main()"));
            assert!(lines.lines().count() <= 20);
        }
    }
}
