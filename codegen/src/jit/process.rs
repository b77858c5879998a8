//! What all the JITs of a process share, behind one lock, and how that gets through `fork`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::functions::Functions;
use super::memory::Heap;
use super::objects::{Kind, Object};
use super::thread_local::Variables;

pub(super) struct Process {
    pub heap: Heap,
    pub functions: Functions,
    pub variables: Variables,
}

static PROCESS: Mutex<Process> =
    Mutex::new(Process { heap: Heap::EMPTY, functions: Functions::EMPTY, variables: Variables::EMPTY });

impl Process {
    /// Every other lock of the JIT is taken inside this one, so a child finds them all open.
    pub(super) fn lock() -> MutexGuard<'static, Self> {
        #[cfg(unix)]
        fork::watch();
        PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// Nothing uses the object any more.
    pub(super) unsafe fn destroy(&mut self, object: Object) {
        match object.kind {
            Kind::Function(function) => self.functions.unload(&function),
            Kind::ThreadLocal(variable) => self.variables.remove(&variable),
            Kind::Plain => {}
        }
        // SAFETY: as the caller promises.
        unsafe { self.heap.release(object.memory) };
    }
}

#[cfg(unix)]
mod fork {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::{MutexGuard, PROCESS, PoisonError, Process};
    use crate::jit::memory::Inheritance;

    type Held = (Inheritance, MutexGuard<'static, Process>);

    thread_local! {
        /// What the forking thread holds meanwhile. With no destructor, it is there even as the thread ends.
        static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
    }

    /// A `Once` could be left half done in a child. Instead, the handlers bear being registered twice.
    pub(super) fn watch() {
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handlers are sound at any `fork` that isn't made from inside the JIT.
            let status = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
            IS_WATCHING.fetch_or(status == 0, Ordering::Release);
        }
    }

    fn take() -> Option<Held> {
        HELD.take().map(ManuallyDrop::into_inner)
    }

    /// The copy is made now, because the parent may change its code as soon as `fork` returns.
    extern "C" fn before() {
        let held = take().unwrap_or_else(|| {
            let process = PROCESS.lock().unwrap_or_else(PoisonError::into_inner);
            (process.heap.bequeath(), process)
        });
        HELD.set(Some(ManuallyDrop::new(held)));
    }

    extern "C" fn in_parent() {
        drop(take());
    }

    extern "C" fn in_child() {
        if let Some((copies, mut process)) = take()
            && process.heap.inherit(copies).is_err()
        {
            // There is nobody to give an error to, and going on would let each corrupt the other's code.
            let message = "windlass: the child of a fork can't have its own copy of the JIT's code\n";
            // SAFETY: the pointer and the length are those of the message.
            unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
            std::process::abort();
        }
    }
}
