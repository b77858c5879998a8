//! The files that tell perf about the JIT's functions.
#![cfg(target_os = "linux")]

use windlass::{ErrorKind, Jit, LoadedFunction, Module, OptLevel};

fn module(name: &str, value: i64) -> Module {
    Module::parse(&format!("func @\"{name}\"() -> i64 {{\n ret {value}\n}}")).unwrap()
}

fn code(jit: &Jit, name: &str) -> (usize, Vec<u8>) {
    let (function, _) = LoadedFunction::at(jit.address(name).unwrap()).unwrap();
    // SAFETY: the function is loaded.
    (
        function.address().addr(),
        unsafe { std::slice::from_raw_parts(function.address(), function.size()) }.to_vec(),
    )
}

/// Takes numbers of these sizes from the front.
fn fields<const N: usize>(bytes: &mut &[u8], sizes: [usize; N]) -> [usize; N] {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte));
    sizes.map(|size| number(bytes.split_off(..size).unwrap()))
}

fn mapping_of(is_wanted: impl Fn(usize, usize, &str) -> bool) -> String {
    let hex = |text: &str| usize::from_str_radix(text, 16).unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let wanted = maps.lines().find(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        is_wanted(hex(start), hex(end), line)
    });
    wanted.unwrap().to_owned()
}

#[test]
fn the_map_has_a_line_for_each_function_that_asks_for_one() {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let earlier = std::fs::read_to_string(&path).unwrap_or_default();
    let jit = Jit::builder().perf_map().build(&module("first", 1)).unwrap();
    Jit::new(&module("unlisted", 2)).unwrap();
    jit.add(&module("two\\nlines", 3), OptLevel::O0).unwrap();
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();

    let line = |name: &str| {
        let (address, code) = code(&jit, name);
        format!("{address:x} {:x} {}\n", code.len(), name.escape_default())
    };
    assert_eq!(map, earlier + &line("first") + &line("two\nlines"));
    // perf looks in the map only for memory that has no file.
    let (address, _) = code(&jit, "first");
    let mapping = mapping_of(|start, end, _| (start..end).contains(&address));
    assert!(mapping.contains("r-xs") && mapping.contains("/dev/zero"), "{mapping}");
}

#[test]
fn the_dump_has_a_record_for_each_function_with_its_code() {
    let (folder, process) = (tempfile::tempdir().unwrap(), std::process::id() as usize);
    let (jit, mut loaded) = (Jit::builder().jitdump(folder.path()).empty(), Vec::new());
    for (name, value) in [("f", 1), ("g", 1 << 40), ("f", 3)] {
        jit.add(&module(name, value), OptLevel::O1).unwrap();
        loaded.push((name, code(&jit, name)));
        jit.remove(name).unwrap();
    }
    let name = format!("jit-{process}.dump");
    assert!(mapping_of(|_, _, line| line.ends_with(&name)).contains("r-xp"));

    let dump = std::fs::read(folder.path().join(name)).unwrap();
    let mut rest = &dump[..];
    let machine = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
    assert_eq!(fields(&mut rest, [4; 6]), [0x4a69_5444, 1, 40, machine, 0, process]);
    let ([mut last_time, flags], mut last_index) = (fields(&mut rest, [8; 2]), 0);
    assert_eq!(flags, 0);
    for (name, (address, code)) in loaded {
        let [kind, size, time, owner, _thread, vma, start, length, index] =
            fields(&mut rest, [4, 4, 8, 4, 4, 8, 8, 8, 8]);
        assert_eq!([kind, owner, vma, start, length], [0, process, address, address, code.len()]);
        assert_eq!(rest.split_off(..size - 56).unwrap(), [name.as_bytes(), &[0], &code].concat());
        assert!(time >= last_time && index > last_index);
        (last_time, last_index) = (time, index);
    }
    assert!(rest.is_empty());
}

#[test]
fn a_dump_that_cant_be_written_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let jit = Jit::builder().jitdump(folder.path().join("missing")).empty();
    let error = jit.add(&module("f", 1), OptLevel::O1).unwrap_err();
    assert_eq!((error.kind(), error.symbol(), jit.address("f")), (ErrorKind::System, Some("f"), None));
    assert!(error.cause().contains("missing"), "{error}");
}
