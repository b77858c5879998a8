//! What the host process offers to generated code, by name.

use std::ffi::CString;

use windlass_ir::Routine;

/// The address of a symbol of the process or of its libraries.
pub(super) fn lookup(name: &str) -> Option<usize> {
    let address = unexported(name).or_else(|| system::lookup(&CString::new(name).ok()?));
    address.map(<*const ()>::expose_provenance)
}

#[cfg(unix)]
mod system {
    use std::ffi::{CStr, c_void};
    use std::sync::LazyLock;

    /// The maths and run-time libraries, which the process may not have linked. On macOS it always has.
    const NAMES: &[&CStr] =
        if cfg!(target_vendor = "apple") { &[] } else { &[c"libm.so.6", c"libgcc_s.so.1"] };

    /// They stay open for good.
    static LIBRARIES: LazyLock<Vec<usize>> = LazyLock::new(|| {
        // SAFETY: the name is a C string, and the system's own libraries are safe to initialise.
        let open = |name: &&CStr| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }.expose_provenance();
        NAMES.iter().map(open).filter(|&library| library != 0).collect()
    });

    pub(super) fn lookup(name: &CStr) -> Option<*const ()> {
        let find = |library: *mut c_void| {
            // SAFETY: the name is a C string, and the handle is an open library or the default search order.
            let address = unsafe { libc::dlsym(library, name.as_ptr()) };
            (!address.is_null()).then_some(address.cast_const().cast())
        };
        find(libc::RTLD_DEFAULT).or_else(|| {
            LIBRARIES.iter().find_map(|&library| find(std::ptr::with_exposed_provenance_mut(library)))
        })
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::CStr;
    use std::sync::LazyLock;

    use windows_sys::Win32::System::LibraryLoader::{
        GetModuleHandleA, GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExA,
    };

    /// Windows has no search of the whole process, so these stand for it: the program, the C library and the kernel.
    static LIBRARIES: LazyLock<Vec<usize>> = LazyLock::new(|| {
        // SAFETY: the name is a C string, and the system's own libraries are safe to initialise.
        let open = |name: &CStr| unsafe {
            LoadLibraryExA(name.as_ptr().cast(), std::ptr::null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32)
        };
        // SAFETY: null asks for the program.
        let libraries =
            [unsafe { GetModuleHandleA(std::ptr::null()) }, open(c"ucrtbase.dll"), open(c"kernel32.dll")];
        libraries.iter().map(|library| library.expose_provenance()).filter(|&library| library != 0).collect()
    });

    pub(super) fn lookup(name: &CStr) -> Option<*const ()> {
        LIBRARIES.iter().find_map(|&library| {
            let library = std::ptr::with_exposed_provenance_mut(library);
            // SAFETY: the name is a C string, and the library stays open for good.
            unsafe { GetProcAddress(library, name.as_ptr().cast()) }.map(|address| address as *const ())
        })
    }
}

/// Functions that a linker would take from a static library, so that the process doesn't export them.
fn unexported(name: &str) -> Option<*const ()> {
    macro_rules! routine {
        (|$($arg:ident: $ty:ty),*| -> $result:ty $body:block) => {{
            extern "C" fn routine($($arg: $ty),*) -> $result $body
            routine as *const ()
        }};
    }
    if name == "atexit" {
        return Some(libc::atexit as *const ());
    }
    // Generated code has checked the divisor, or promised that it needn't.
    Some(match Routine::from_name(name)? {
        Routine::UdivI128 => routine!(|a: u128, b: u128| -> u128 { a.checked_div(b).unwrap_or(0) }),
        Routine::SdivI128 => routine!(|a: i128, b: i128| -> i128 { a.checked_div(b).unwrap_or(0) }),
        Routine::UremI128 => routine!(|a: u128, b: u128| -> u128 { a.checked_rem(b).unwrap_or(0) }),
        Routine::SremI128 => routine!(|a: i128, b: i128| -> i128 { a.checked_rem(b).unwrap_or(0) }),
        Routine::I128ToF32 => routine!(|a: i128| -> f32 { a as f32 }),
        Routine::I128ToF64 => routine!(|a: i128| -> f64 { a as f64 }),
        Routine::U128ToF32 => routine!(|a: u128| -> f32 { a as f32 }),
        Routine::U128ToF64 => routine!(|a: u128| -> f64 { a as f64 }),
        Routine::F32ToI128 => routine!(|a: f32| -> i128 { a as i128 }),
        Routine::F64ToI128 => routine!(|a: f64| -> i128 { a as i128 }),
        Routine::F32ToU128 => routine!(|a: f32| -> u128 { a as u128 }),
        Routine::F64ToU128 => routine!(|a: f64| -> u128 { a as u128 }),
        _ => return None,
    })
}
