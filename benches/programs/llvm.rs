//! LLVM, through its C API. In this process it is timed as the others are: warm, and without the
//! start of a tool or the reading of text, which would swamp a small program's compile.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use libloading::Library;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::measure::Cost;
use windlass_bridge::X64;

/// The library that `clang-22` itself uses.
const LIBRARY: &str = "libLLVM.so.22.1";

const RELOC_PIC: c_int = 2;
const DEFAULT_CODE_MODEL: c_int = 0;
const OBJECT_FILE: c_int = 1;

type Handle = *mut c_void;
type Text = *const c_char;

fn library() -> Result<&'static Library> {
    static LOADED: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
    // SAFETY: LLVM's initialisers only register its own options, and it is never unloaded.
    let loaded = LOADED.get_or_init(|| unsafe { Library::new(LIBRARY) });
    loaded.as_ref().map_err(|error| anyhow!("can't load {LIBRARY}: {error}"))
}

/// Calls a function of the C API, as in `call!(Name(argument => Type, …) -> Type)`.
macro_rules! call {
    ($name:ident($($arg:expr => $ty:ty),*) $(-> $result:ty)?) => {
        library()?.get::<unsafe extern "C" fn($($ty),*) $(-> $result)?>(concat!("LLVM", stringify!($name)))?($($arg),*)
    };
}

/// Compiles IR at `-O<level>`, and gives the object file.
pub fn compile(level: u8, text: &str) -> Result<(Cost, Vec<u8>)> {
    let text = CString::new(text)?;
    let (mut module, mut buffer, mut message): (Handle, Handle, Text) =
        (null_mut(), null_mut(), c"".as_ptr());
    // SAFETY: the signatures are those of `llvm-c`, each result is checked before it is used, and
    // nothing is used after it is disposed of. The context owns the module, and the parser the source.
    let (time, object) = unsafe {
        let (machine, context) = (target_machine(level)?, call!(ContextCreate() -> Handle));
        let source = call!(CreateMemoryBufferWithMemoryRangeCopy(
            text.as_ptr() => Text, text.count_bytes() => usize, c"program".as_ptr() => Text
        ) -> Handle);
        let failed = call!(ParseIRInContext(
            context => Handle, source => Handle, &raw mut module => *mut Handle, &raw mut message => *mut Text
        ) -> c_int);
        ensure!(failed == 0, "LLVM can't read the program: {:?}", CStr::from_ptr(message));
        call!(ContextSetDiscardValueNames(context => Handle, 1 => c_int));

        let started = Instant::now();
        if level > 0 {
            optimise(module, machine, level)?;
        }
        let failed = call!(TargetMachineEmitToMemoryBuffer(
            machine => Handle, module => Handle, OBJECT_FILE => c_int,
            &raw mut message => *mut Text, &raw mut buffer => *mut Handle
        ) -> c_int);
        let time = started.elapsed();

        ensure!(failed == 0, "LLVM can't compile the program: {:?}", CStr::from_ptr(message));
        let start = call!(GetBufferStart(buffer => Handle) -> *const u8);
        let object =
            std::slice::from_raw_parts(start, call!(GetBufferSize(buffer => Handle) -> usize)).to_vec();
        call!(DisposeMemoryBuffer(buffer => Handle));
        call!(ContextDispose(context => Handle));
        call!(DisposeTargetMachine(machine => Handle));
        (time, object)
    };
    Ok((Cost { time, bytes: code_bytes(&object)? }, object))
}

fn target_machine(level: u8) -> Result<Handle> {
    let (triple, cpu) = (CString::new(X64.triple)?, CString::new(X64.cpu)?);
    // SAFETY: the signatures are those of `llvm-c`, registering a target again is harmless, and the strings are copied.
    unsafe {
        call!(InitializeX86TargetInfo());
        call!(InitializeX86Target());
        call!(InitializeX86TargetMC());
        call!(InitializeX86AsmPrinter());
        let target = call!(GetTargetFromName(c"x86-64".as_ptr() => Text) -> Handle);
        ensure!(!target.is_null(), "LLVM has no x86-64 target");
        Ok(call!(CreateTargetMachine(
            target => Handle, triple.as_ptr() => Text, cpu.as_ptr() => Text, c"".as_ptr() => Text,
            level.into() => c_int, RELOC_PIC => c_int, DEFAULT_CODE_MODEL => c_int
        ) -> Handle))
    }
}

/// Runs the pipeline that clang does, with both vectorisers on as it has them.
///
/// # Safety
///
/// The handles are of a live module and a live target machine.
unsafe fn optimise(module: Handle, machine: Handle, level: u8) -> Result<()> {
    let pipeline = CString::new(format!("default<O{level}>"))?;
    // SAFETY: the signatures are those of `llvm-c`, and the caller vouches for the handles.
    unsafe {
        let options = call!(CreatePassBuilderOptions() -> Handle);
        call!(PassBuilderOptionsSetLoopVectorization(options => Handle, 1 => c_int));
        call!(PassBuilderOptionsSetSLPVectorization(options => Handle, 1 => c_int));
        let error = call!(RunPasses(module => Handle, pipeline.as_ptr() => Text, machine => Handle, options => Handle) -> Handle);
        call!(DisposePassBuilderOptions(options => Handle));
        ensure!(error.is_null(), "LLVM can't run {pipeline:?}");
    }
    Ok(())
}

fn code_bytes(object: &[u8]) -> Result<usize> {
    let object = object::File::parse(object)?;
    Ok(object
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
        .map(|symbol| symbol.size() as usize)
        .sum())
}
