//! Keeps the memory that a process holds near the memory that it uses.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// An array of this size has room for a huge page.
const HUGE_PAGE_BYTES: usize = 2 << 20;

static WANTS_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

/// Has large arrays from now on ask for huge pages.
///
/// Each round of a large job brings a coordinator fresh arrays the size of θ, and paging them in 4 kB at a time
/// would take a quarter of its time.
pub fn ask_for_huge_pages() {
    WANTS_HUGE_PAGES.store(true, Relaxed);
}

/// The system's allocator, with that advice.
struct Advised;

#[global_allocator]
static ALLOCATOR: Advised = Advised;

// SAFETY: all memory comes from the system's allocator, and goes back to it.
unsafe impl GlobalAlloc for Advised {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, array: *mut u8, layout: Layout, n_bytes: usize) -> *mut u8 {
        advise(unsafe { System.realloc(array, layout, n_bytes) }, n_bytes)
    }

    unsafe fn dealloc(&self, array: *mut u8, layout: Layout) {
        unsafe { System.dealloc(array, layout) }
    }
}

#[inline]
fn advise(array: *mut u8, n_bytes: usize) -> *mut u8 {
    if n_bytes >= HUGE_PAGE_BYTES && WANTS_HUGE_PAGES.load(Relaxed) && !array.is_null() {
        #[cfg(target_os = "linux")]
        // SAFETY: the pages are mapped, and the advice changes none of their content.
        unsafe {
            let before = array.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(array.wrapping_sub(before).cast(), before + n_bytes, libc::MADV_HUGEPAGE);
        }
    }
    array
}

/// Has all threads that start from now on allocate from one pool.
///
/// glibc would give each its own. As arrays the size of θ pass from thread to thread, every pool grows to
/// hold them, and the process to nearly twice its need.
pub fn share_one_pool() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only sets a number in the allocator, under its lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Has arrays of a megabyte or more go back to the system as they are freed.
///
/// glibc would raise that bound to the largest array so far, and the peak would then follow the order of a
/// run's allocations, which `--memory` cannot predict.
pub fn return_large_arrays() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: as above.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
