//! The allocator's options. It reads them from the environment before `main`, and offers no safe call to set them.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

const OPTIONS: [(&str, &str); 2] = [
    // Otherwise a thread keeps what a large evaluation has freed until it next allocates, which an idle one never does.
    ("MIMALLOC_PURGE_DELAY", "0"),
    ("MIMALLOC_ALLOW_THP", "0"),
];

/// Replaces this process by itself with the options that are not set yet. If that fails, usher only needs more memory.
pub fn restart_with_options() {
    let missing: Vec<_> = OPTIONS.into_iter().filter(|(name, _)| env::var_os(name).is_none()).collect();
    let mut arguments = env::args_os();
    if let (false, Ok(program), Some(name)) = (missing.is_empty(), env::current_exe(), arguments.next()) {
        let _ = Command::new(program).arg0(name).args(arguments).envs(missing).exec();
    }
}
