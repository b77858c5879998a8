//! Imports the programs beside this file, and has the interpreter check their run lines.

use windlass_ir::interp::{Interpreter, StopKind, Val};
use windlass_ir::text::{Expected, run_lines};

const PROGRAMS: [&str; 3] = [
    include_str!("programs/control.ll"),
    include_str!("programs/memory.ll"),
    include_str!("programs/intrinsics.ll"),
];

fn check(text: &str) {
    let module = windlass_llvm::parse(text).unwrap();
    let lines = run_lines(text, &module).unwrap();
    assert_eq!(lines.len(), text.matches("; run:").count());
    let mut interpreter = Interpreter::new(&module).unwrap();
    for line in lines {
        let params = &module[module[line.symbol].signature.unwrap()].params;
        let args: Vec<Val> =
            params.iter().zip(&line.args).map(|(param, lanes)| Val::new(param.ty, lanes)).collect();
        let outcome = interpreter.call(line.symbol, &args);
        let passed = match &outcome {
            Ok(results) => line.accepts(
                &module,
                &results.iter().map(|val| val.lanes().flatten().collect()).collect::<Vec<_>>(),
            ),
            Err(stop) => line.expected == Expected::Trap && matches!(stop.kind(), StopKind::Trap(_)),
        };
        assert!(passed, "`{}` gave {outcome:?}", text.lines().nth(line.line as usize - 1).unwrap());
    }
}

#[test]
fn run_lines_pass() {
    PROGRAMS.into_iter().for_each(check);
}

#[test]
fn files_read_the_same_however_they_are_saved() {
    let read = |text: &str| windlass_llvm::parse(text).unwrap().to_string();
    for text in PROGRAMS {
        for newline in ["\r\n", "\r"] {
            let saved = format!("\u{feff}; naïve\n{}", text.trim_end()).replace('\n', newline);
            assert_eq!(read(&saved.replace("  ", "\t")), read(text));
        }
    }
}

#[test]
fn damaged_text_is_taken_or_refused_with_a_place() {
    let replacements =
        ["", "0", "-1", "i1", "ptr", "void", "{}", "<2 x float>", "%x", "poison", "\"", "é", "(", "}"];
    let mut replacement = replacements.iter().cycle();
    for text in PROGRAMS {
        for (start, _) in text.match_indices(' ') {
            let end =
                text[start + 1..].find([' ', ',', '\n', ')']).map_or(text.len(), |length| start + 1 + length);
            let damaged = [&text[..=start], replacement.next().unwrap(), &text[end..]].concat();
            for text in [&damaged, &text[..start]] {
                let error = windlass_llvm::parse(text).err();
                assert!(error.as_ref().is_none_or(|error| error.position().is_some()), "{error:?}");
            }
        }
    }
}
