//! Ends a run that cannot go on, with a message and not an abort: when memory runs out, or when
//! Ctrl-C finds it blocked on its output.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

use crate::failure::{Failure, Result};
use crate::interrupt;

const OUT_OF_MEMORY: &str = "error: out of memory, so the results are incomplete. To keep fewer \
    windows open, give `--window` a shorter length or a longer slide, lower `--out-of-orderness` \
    or `--allowed-lateness`, or choose a `--key` with fewer values\n";

static WATCHING: AtomicBool = AtomicBool::new(false);

pub fn start() -> Result<()> {
    WATCHING.store(true, Ordering::Relaxed);
    let watch = || {
        let mut system = sysinfo::System::new();
        loop {
            thread::sleep(Duration::from_millis(50));
            if interrupt::waited(10) {
                let message = "The run was interrupted, and could not finish its output.\n";
                exit(interrupt::exit_code().into(), message);
            }
            if system.as_mut().ok().and_then(is_nearly_full) == Some(true) {
                exit(1, OUT_OF_MEMORY);
            }
        }
    };
    thread::Builder::new().spawn(watch).map(drop).map_err(Failure::no_thread)
}

/// A system that overcommits refuses no allocation. It kills the process, without a word.
fn is_nearly_full(system: &mut sysinfo::System) -> Option<bool> {
    let (pid, memory) =
        (sysinfo::get_current_pid().ok()?, ProcessRefreshKind::nothing().with_memory());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        memory.without_tasks(),
    );
    system.refresh_memory();
    let process = system.process(pid)?;
    let most = process.memory() + system.available_memory() + system.free_swap();
    let most = process.cgroup_limits().map_or(most, |it| most.min(it.total_memory + it.free_swap));
    Some(system.total_memory() > 0 && process.memory() > most / 10 * 9)
}

/// Allocates nothing.
fn exit(code: i32, message: &str) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_thread = FIRST.lock();
    let _ = io::stderr().write_all(message.as_bytes());
    process::exit(code)
}

/// The system's allocator. Stable Rust has no other hook for an allocation that is refused.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn granted(memory: *mut u8) -> *mut u8 {
    if memory.is_null() && WATCHING.load(Ordering::Relaxed) {
        exit(1, OUT_OF_MEMORY);
    }
    memory
}

// SAFETY: each call goes to `System` unchanged, and returns what that does or not at all.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}
