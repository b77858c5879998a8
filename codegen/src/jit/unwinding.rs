//! Tells the system's unwinder about each function. Its tables lie just after its code, and go with it.

use windlass_ir::Symbol;
use windlass_machine::MachineCode;

use crate::Target;
use crate::unwind::Table;

pub(super) use system::{deregister, register};

/// A function's tables. [`Handlers`](crate::unwind::Referent::Handlers) count from their start.
pub(super) struct Image {
    pub table: Table,
    /// Where the record is that the system is given.
    pub record: usize,
    /// Where Windows wants the distance from the function to code that calls its personality routine.
    pub personality: Option<usize>,
}

impl Image {
    /// `offset` is where it will be, from the start of the function. Windows needs none for a function without a frame.
    pub(super) fn new(target: &Target, symbol: Symbol, code: &MachineCode, offset: usize) -> Option<Self> {
        if cfg!(windows) {
            Self::for_windows(code, offset)
        } else {
            Some(Self::of_dwarf(target, symbol, code))
        }
    }

    fn of_dwarf(target: &Target, symbol: Symbol, code: &MachineCode) -> Self {
        let crate::unwind::Tables { frames, handlers: mut table } =
            crate::unwind::tables(target, [(symbol, code)].into_iter(), false);
        let start = table.bytes.len().next_multiple_of(8);
        // LLVM's unwinder wants the function's own entry. GCC's reads from there until an empty one.
        let common_bytes =
            frames.bytes.first_chunk().map_or(0, |&length| 4 + u32::from_le_bytes(length) as usize);
        table.bytes.resize(start, 0);
        table.bytes.extend(frames.bytes.iter().chain(&[0; 4]));
        table.fields.extend(
            frames
                .fields
                .into_iter()
                .map(|field| crate::unwind::Field { offset: start + field.offset, ..field }),
        );
        Self { table, record: start + common_bytes, personality: None }
    }

    fn for_windows(code: &MachineCode, offset: usize) -> Option<Self> {
        const RECORD_BYTES: usize = 12;
        let record = [0, code.bytes.len(), offset + RECORD_BYTES].map(|offset| (offset as u32).to_le_bytes());
        let mut table = Table { bytes: record.concat(), fields: Vec::new() };
        let personality = crate::unwind::windows::append(code, &mut table)?;
        Some(Self { table, record: 0, personality })
    }
}

#[cfg(unix)]
mod system {
    use windlass_ir::Result;

    unsafe extern "C" {
        fn __register_frame(entry: *const u8);
        fn __deregister_frame(entry: *const u8);
    }

    /// # Safety
    /// `record` is that of a loaded image, which stays until it is deregistered.
    pub(in crate::jit) unsafe fn register(_function: usize, record: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { __register_frame(std::ptr::with_exposed_provenance(record)) };
        Ok(())
    }

    /// # Safety
    /// It is registered, and nothing is unwinding through its function.
    pub(in crate::jit) unsafe fn deregister(record: usize) {
        // SAFETY: as the caller promises.
        unsafe { __deregister_frame(std::ptr::with_exposed_provenance(record)) };
    }
}

#[cfg(windows)]
mod system {
    use windlass_ir::{Error, ErrorKind, Result};
    use windows_sys::Win32::System::Diagnostics::Debug::{RtlAddFunctionTable, RtlDeleteFunctionTable};

    /// # Safety
    /// `record` is that of a loaded image, which stays until it is deregistered.
    pub(in crate::jit) unsafe fn register(function: usize, record: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        let is_added =
            unsafe { RtlAddFunctionTable(std::ptr::with_exposed_provenance(record), 1, function as u64) };
        is_added
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::System, "Windows won't take its unwind table"))
    }

    /// # Safety
    /// It is registered, and nothing is unwinding through its function.
    pub(in crate::jit) unsafe fn deregister(record: usize) {
        // SAFETY: as the caller promises.
        unsafe { RtlDeleteFunctionTable(std::ptr::with_exposed_provenance(record)) };
    }
}
