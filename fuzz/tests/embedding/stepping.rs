//! The system's unwinder must find the caller, and its registers, from every instruction.

use windlass::{Module, OptLevel};
use windlass_fuzz::{Folder, runner};

use crate::{AARCH64, LEVELS, WINDOWS, X64, compile, for_each_maker, gnu, options};

fn unwinds_everywhere(triple: &str) {
    let folder = Folder::default();
    let text = include_str!("frames.wir").replace("{\n", "section \"samples\" {\n");
    let (module, gcc) = (Module::parse(&text).unwrap(), format!("{}-gcc", gnu(triple)));
    folder.write("stepping.c", include_str!("stepping.c"));
    folder.run(&format!("{gcc} -O1 -c stepping.c"));
    for (level, frame_pointer) in LEVELS.into_iter().flat_map(|level| [(level, false), (level, true)]) {
        let mut options = options(level);
        options.frame_pointer = frame_pointer;
        compile(&folder, &module, triple, &options);
        let check = |maker: &str| {
            folder.run(&format!("{gcc} stepping.o ours.o -o main.exe"));
            let printed = folder.run(&format!("{} ./main.exe", runner(&folder, triple)));
            let stops = printed.strip_prefix("0 ").and_then(|stops| stops.parse::<u32>().ok());
            assert!(stops.is_some_and(|stops| stops > 200), "{maker}, {level:?}, {frame_pointer}: {printed}");
        };
        if level == OptLevel::O1 { for_each_maker(&folder, triple, check) } else { check("the object") }
    }
}

#[test]
fn on_x64() {
    unwinds_everywhere(X64);
}

#[test]
fn on_aarch64() {
    unwinds_everywhere(AARCH64);
}

#[test]
fn on_windows() {
    unwinds_everywhere(WINDOWS);
}
