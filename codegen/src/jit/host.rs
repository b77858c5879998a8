//! What the host process offers to generated code, by name.

use std::ffi::CString;
use std::sync::LazyLock;

use windlass_ir::Routine;

/// The maths and run-time libraries, which the process may not have linked. They stay open for good.
static LIBRARIES: LazyLock<[usize; 2]> = LazyLock::new(|| {
    // SAFETY: the names are C strings, and the system's own libraries are safe to initialise.
    [c"libm.so.6", c"libgcc_s.so.1"]
        .map(|name| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }.expose_provenance())
});

/// The address of a symbol of the process or of its libraries.
pub(super) fn lookup(name: &str) -> Option<usize> {
    if let Some(address) = unexported(name) {
        return Some(address.expose_provenance());
    }
    let name = CString::new(name).ok()?;
    let find = |library: *mut libc::c_void| {
        // SAFETY: the name is a C string, and the handle is an open library or the default search order.
        Some(unsafe { libc::dlsym(library, name.as_ptr()) }.expose_provenance())
            .filter(|&address| address != 0)
    };
    find(libc::RTLD_DEFAULT).or_else(|| {
        LIBRARIES.iter().find_map(|&library| find(std::ptr::with_exposed_provenance_mut(library)))
    })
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
