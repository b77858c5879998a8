//! Every row of each instruction table must encode as `llvm-mc` encodes its printed form.

use object::{Object, ObjectSection, ObjectSymbol};
use windlass::Symbol;
use windlass_aarch64::Aarch64;
use windlass_fuzz::Folder;
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{Encoded, Isa, McInst, OperandKind};
use windlass_x64::X64;

/// Each sample gets a label, which is also the target of any branch in it.
fn compare<I: Isa>(isa: &I, arguments: &str, samples: &[McInst]) {
    let mut texts = vec![String::new(); samples.len()];
    for (index, (inst, text)) in samples.iter().zip(&mut texts).enumerate() {
        let names = |operand: windlass_machine::Operand| match operand.kind() {
            OperandKind::Label(_) => ".".to_owned(),
            _ => "target".to_owned(),
        };
        *text = format!("s{index}:\n");
        isa.print(inst, false, &names, text);
    }
    let folder = Folder::default();
    folder.write("all.s", texts.concat() + "end:\n");
    folder.run(&format!("llvm-mc-22 {arguments} --filetype=obj all.s -o all.o"));
    let file = folder.read("all.o");
    let file = object::File::parse(&*file).unwrap();
    let code =
        file.sections().find(|section| section.kind() == object::SectionKind::Text).unwrap().data().unwrap();
    let mut starts: Vec<_> = file
        .symbols()
        .filter(|symbol| symbol.name().is_ok_and(|name| name.starts_with(['s', 'e'])))
        .map(|symbol| symbol.address() as usize)
        .collect();
    starts.sort_unstable();
    assert_eq!(starts.len(), samples.len() + 1);

    let mut wrong = Vec::new();
    for ((inst, text), range) in samples.iter().zip(&texts).zip(starts.windows(2)) {
        let mut ours = Encoded::default();
        match I::branch_forms(inst) {
            Some(_) => I::encode_branch(inst, false, 0, &mut ours.bytes),
            None => I::encode(inst, &mut ours),
        }
        if ours.bytes != code[range[0]..range[1]] {
            wrong.push(format!(
                "{}: {:02x?}, not {:02x?}",
                text.replace('\n', ""),
                ours.bytes,
                &code[range[0]..range[1]]
            ));
        }
    }
    let shown: Vec<_> = wrong.iter().step_by(wrong.len() / 25 + 1).map(String::as_str).collect();
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), samples.len(), shown.join("\n"));
    println!("{} samples agree", samples.len());
}

#[test]
fn x64() {
    for (format, system) in [
        (ObjectFormat::Elf, "linux-gnu"),
        (ObjectFormat::MachO, "apple-macos"),
        (ObjectFormat::Coff, "windows-gnu"),
    ] {
        let isa = X64::new(windlass_x64::Features::all(), format);
        compare(&isa, &format!("--triple=x86_64-{system}"), &isa.samples(Symbol::default().into()));
    }
}

#[test]
fn aarch64() {
    let samples = Aarch64::samples(Symbol::default().into());
    compare(
        &Aarch64::new(windlass_aarch64::Features::all(), ObjectFormat::Elf),
        "--triple=aarch64-linux-gnu --mattr=+lse",
        &samples,
    );
}
