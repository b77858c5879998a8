//! Finds a garbage collector's roots, by unwinding this thread's stack and reading the stack maps on the way.

use std::ffi::{c_int, c_void};

use super::LoadedFunction;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// For each frame from the newest: where its call returns to, and its stack pointer.
type Frames = Vec<(usize, usize)>;

extern "C" fn note_frame(frame: *mut c_void, state: *mut c_void) -> c_int {
    // SAFETY: the unwinder gives a frame of its own, and the state that `stack_roots` gave it.
    unsafe { (*state.cast::<Frames>()).push((_Unwind_GetIP(frame), _Unwind_GetCFA(frame))) };
    0
}

/// The live [roots](crate::FunctionBuilder::root_slot) in the frames of every [`Jit`](super::Jit)'s code on this thread's stack.
///
/// Each is the address of a slot that holds a pointer or null. Until the host function that generated code has
/// called returns, a collector may read the slots, and store where it has moved their objects.
/// Every frame on the stack needs an unwind table, as those of Rust, C and Windlass have by default.
///
/// ```
/// use windlass::{Jit, Module, stack_roots};
///
/// extern "C" fn collect() {
///     // Each object moves up by a byte.
///     stack_roots().into_iter().for_each(|root| unsafe { *root = (*root).wrapping_add(1) });
/// }
///
/// let text = "func @collect()
///     func @keep(%object: ptr) -> ptr {
///         %root = slot 8
///         root %root
///         store %object, %root
///         call @collect()
///         %moved = load.ptr %root
///         ret %moved
///     }";
/// let jit = Jit::builder().symbol("collect", collect as *const u8).build(&Module::parse(text)?)?;
/// let keep: unsafe extern "C" fn(*const u8) -> *const u8 = jit.function("keep")?;
/// let heap = [0u8; 2];
/// assert_eq!(unsafe { keep(heap.as_ptr()) }, heap.as_ptr().wrapping_add(1));
/// # Ok::<(), windlass::Error>(())
/// ```
pub fn stack_roots() -> Vec<*mut *mut u8> {
    let (mut frames, mut roots) = (Frames::new(), Vec::new());
    // SAFETY: `note_frame` takes the state for what it is.
    unsafe { _Unwind_Backtrace(note_frame, (&raw mut frames).cast()) };
    for &[(returns_to, _), (_, top)] in frames.array_windows() {
        let Some((function, offset)) =
            LoadedFunction::at(std::ptr::without_provenance(returns_to.wrapping_sub(1)))
        else {
            continue;
        };
        let offsets = function.notes().map_or(&[][..], |notes| notes.roots_at(offset as u32 + 1));
        roots.extend(
            offsets.iter().map(|&offset| {
                std::ptr::with_exposed_provenance_mut(top.wrapping_add_signed(offset as isize))
            }),
        );
    }
    roots
}
