#![expect(unsafe_code, reason = "counting allocations requires a `GlobalAlloc` implementation")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ops::ControlFlow,
};

use klassa::{Device, Mlp};

use crate::{generate_blobs, list_devices};

thread_local! {
    static ALLOCATION_COUNT: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: every call is delegated to `System`.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATION_COUNT.set(ALLOCATION_COUNT.get() + 1);
        // SAFETY: the caller upholds the `GlobalAlloc` contract, which `System` shares.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the `GlobalAlloc` contract, which `System` shares.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn cpu_training_step_does_not_allocate() {
    let (x, y) = generate_blobs(1001, 1.0);
    for device in list_devices().filter(|&device| device != Device::Wgpu) {
        let mut allocation_counts = Vec::with_capacity(4);
        let mlp = Mlp::hidden([40, 20])
            .hidden_dropout(0.1)
            .weight_decay(0.1)
            .clip_norm(1.0)
            .batch_size(10)
            .epochs(4)
            .valid_fraction(0.0)
            .threads(1)
            .device(device);
        let record_allocation_count = |_: &_| {
            allocation_counts.push(ALLOCATION_COUNT.get());
            ControlFlow::Continue(())
        };
        mlp.on_epoch(record_allocation_count).fit(&x, &y).unwrap();
        assert!(allocation_counts[0] > 0);
        // An epoch of 101 steps allocates only for its row permutation and its monitors.
        assert!(
            allocation_counts[3] - allocation_counts[2] < 16,
            "{allocation_counts:?} on {device}"
        );
    }
}
