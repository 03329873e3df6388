//! Counts what is on the heap. Including this module makes it the program's allocator.

// Each program that includes it reads only some of the counts.
#![allow(dead_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, compiler_fence};

/// The bytes that have been allocated and not freed. Exact while no other thread allocates.
pub fn live_bytes() -> isize {
    SHARDS.iter().map(|shard| shard.bytes.load(Relaxed)).sum()
}

/// How many times any thread has allocated or reallocated.
pub fn allocations() -> u64 {
    SHARDS.iter().map(|shard| shard.allocations.load(Relaxed)).sum()
}

/// What the calling thread has allocated, less what it has freed, for tests that run side by side.
pub fn thread_live_bytes() -> isize {
    THREAD_BYTES.get()
}

/// How many times the calling thread has allocated or reallocated.
pub fn thread_allocations() -> u64 {
    THREAD_ALLOCATIONS.get()
}

/// Whether the calling thread is inside the allocator, while counting is on. A signal handler may ask.
pub fn is_allocating() -> bool {
    ALLOCATING.get()
}

fn allocating<T>(call: impl FnOnce() -> T) -> T {
    if !COUNTING.load(Relaxed) {
        return call();
    }
    // Only a signal handler reads the flag meanwhile, so without the fences it is optimized away.
    ALLOCATING.set(true);
    compiler_fence(SeqCst);
    let result = call();
    compiler_fence(SeqCst);
    ALLOCATING.set(false);
    result
}

/// Turns counting off, so that it slows no timed contender, or back on. Compare only counts that
/// were taken while it stayed on.
pub fn set_counting(on: bool) {
    COUNTING.store(on, Relaxed);
}

static COUNTING: AtomicBool = AtomicBool::new(true);

/// Threads count on cache lines of their own, so that they do not slow each other.
#[repr(align(128))]
struct Shard {
    bytes: AtomicIsize,
    allocations: AtomicU64,
}

static SHARDS: [Shard; 64] =
    [const { Shard { bytes: AtomicIsize::new(0), allocations: AtomicU64::new(0) } }; 64];
static THREADS: AtomicUsize = AtomicUsize::new(0);

// These are constant and have no destructors, so using them never allocates.
thread_local! {
    static THREAD_SHARD: Cell<Option<usize>> = const { Cell::new(None) };
    static THREAD_ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static ALLOCATING: Cell<bool> = const { Cell::new(false) };
    static THREAD_BYTES: Cell<isize> = const { Cell::new(0) };
}

fn shard() -> &'static Shard {
    let index = THREAD_SHARD.get().unwrap_or_else(|| THREADS.fetch_add(1, Relaxed) % SHARDS.len());
    THREAD_SHARD.set(Some(index));
    &SHARDS[index]
}

fn count_bytes(change: isize) {
    if !COUNTING.load(Relaxed) {
        return;
    }
    THREAD_BYTES.set(THREAD_BYTES.get().wrapping_add(change));
    shard().bytes.fetch_add(change, Relaxed);
}

fn counted(block: *mut u8, change: isize) -> *mut u8 {
    if !block.is_null() && COUNTING.load(Relaxed) {
        count_bytes(change);
        THREAD_ALLOCATIONS.set(THREAD_ALLOCATIONS.get() + 1);
        shard().allocations.fetch_add(1, Relaxed);
    }
    block
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator with its arguments and result unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        counted(allocating(|| unsafe { System.alloc(layout) }), layout.size() as isize)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        counted(allocating(|| unsafe { System.alloc_zeroed(layout) }), layout.size() as isize)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let change = size as isize - layout.size() as isize;
        counted(allocating(|| unsafe { System.realloc(block, layout, size) }), change)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count_bytes(-(layout.size() as isize));
        allocating(|| unsafe { System.dealloc(block, layout) })
    }
}
