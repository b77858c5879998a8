//! `windlass run`.

use std::ffi::{CString, OsString, c_char, c_int};
use std::path::Path;
use std::process::ExitCode;

use windlass::ir::interp::Interpreter;
use windlass::{Jit, Linkage, Module, Symbol, Type};

use crate::files::{self, Input};
use crate::profile::Guidance;
use crate::{Failure, Settings};

pub fn run(
    path: &Path,
    (settings, guidance): (&Settings, &Guidance),
    interpret: bool,
    args: Vec<OsString>,
) -> Result<ExitCode, Failure> {
    let mut input = Input::read(path, None)?;
    let target = settings.target(None, "native")?;
    guidance.prepare(path, &mut input.module, &target)?;
    input.check_target(path, &target)?;
    let main = find_main(&input.module).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let args =
        std::iter::once(path.into()).chain(args).map(|arg: OsString| CString::new(arg.into_encoded_bytes()));
    let args = args.collect::<Result<Vec<_>, _>>().map_err(|cause| cause.to_string())?;
    if interpret {
        return run_in_interpreter(path, &input.module, &args);
    }
    // Nothing but `main` is called from here, so the other local symbols can be the optimiser's.
    let options = input.adjust(settings.options());
    let jit = match input.module[main].linkage {
        Linkage::Local => Jit::builder().options(options).target(target).build(&input.module),
        _ => windlass::compile(&input.module, &target, &options).and_then(|code| Jit::builder().load(&code)),
    };
    let jit = jit.map_err(|error| files::describe(path, &error))?;
    let has_status = input.module[main].signature.is_some_and(|id| !input.module[id].results.is_empty());
    drop(input);
    let status = call_main(&jit, main, args);
    // Exiting from here keeps the code mapped while the C library runs the program's exit handlers.
    std::process::exit(if has_status { status } else { 0 })
}

fn find_main(module: &Module) -> Result<Symbol, &'static str> {
    let main =
        module.lookup("main").filter(|&main| module.is_emitted(main)).ok_or("it doesn't define `main`")?;
    let signature = &module[module[main].signature.ok_or("`main` isn't a function")?];
    let types = |params: &[windlass::Param]| params.iter().map(|param| param.ty).collect::<Vec<_>>();
    let is_c_main = [Type::I32, Type::PTR, Type::PTR].starts_with(&types(&signature.params))
        && [Type::I32].starts_with(&types(&signature.results));
    is_c_main
        .then_some(main)
        .ok_or("`main` must take the first few of (i32, ptr, ptr), and give an i32 or nothing")
}

fn call_main(jit: &Jit, main: Symbol, args: Vec<CString>) -> c_int {
    type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;
    unsafe extern "C" {
        static environ: *mut *mut c_char;
        fn atexit(handler: unsafe extern "C" fn()) -> c_int;
    }
    let count = args.len() as c_int;
    // The program may use its arguments until the process ends.
    let args =
        args.into_iter().map(CString::into_raw).chain([std::ptr::null_mut()]).collect::<Vec<_>>().leak();
    // SAFETY: the user asked for this program to be run, as a C program is, and `main` has a C signature.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        jit.destructors().rev().for_each(|destructor| _ = atexit(destructor));
        jit.constructors().for_each(|constructor| constructor());
        let main = jit.address(main).map(|address| std::mem::transmute::<*const u8, Main>(address));
        main.map_or(0, |main| main(count, args.as_mut_ptr(), environ))
    }
}

fn run_in_interpreter(path: &Path, module: &Module, args: &[CString]) -> Result<ExitCode, Failure> {
    let mut interpreter = Interpreter::new(module).map_err(|error| files::describe(path, &error))?;
    let args: Vec<_> = args.iter().map(CString::as_bytes).collect();
    let status = interpreter.run_main(&args).map_err(|stop| format!("{}: {stop}", path.display()))?;
    Ok(ExitCode::from(status as u8))
}
