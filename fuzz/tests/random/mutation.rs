//! Text with bytes, words and lines changed at random.
//!
//! `WINDLASS_SEEDS` may name a folder with further `.ll` and `.wir` files to start from.

use std::path::Path;
use std::sync::LazyLock;

use windlass::Module;
use windlass::ir::text::run_lines;

use crate::abuse::{survives, unless_refused};
use crate::campaign;
use crate::choices::Choices;
use crate::programs::{self, Kind};

const WIR: &str = include_str!("seeds/tour.wir");
const LLVM: &str = include_str!("seeds/tour.ll");

const NUMBERS: &str = "0 1 -1 2 3 7 16 64 127 128 129 255 256 4096 32768 65535 65536 16777216 2147483647 \
    2147483648 4294967295 4294967296 9223372036854775807 -9223372036854775808 18446744073709551615 \
    340282366920938463463374607431768211456 1e999999 0x 0x1p-99999999999";
const SYMBOLS: [&str; 20] = [
    "(", ")", "[", "]", "{", "}", "<", ">", "\"", "\\", "%", "@", "!", ",", ";", "\n", "\r", "\0",
    "\u{feff}", "é",
];

fn seeds(extension: &str, own: &str) -> Vec<String> {
    let folder =
        std::env::var_os("WINDLASS_SEEDS").into_iter().flat_map(|path| std::fs::read_dir(path).unwrap());
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).chain([own.to_owned()]).collect()
}

/// The run of bytes around a random place that all suit `belongs`.
fn piece(text: &[u8], choices: &mut Choices<'_>, belongs: fn(u8) -> bool) -> std::ops::Range<usize> {
    let from = choices.below(text.len());
    let inside = from + text[from..].iter().position(|&byte| belongs(byte)).unwrap_or(0);
    let start = text[..inside].iter().rposition(|&byte| !belongs(byte)).map_or(0, |before| before + 1);
    start..inside + text[inside..].iter().take_while(|&&byte| belongs(byte)).count()
}

fn mutate(text: &mut Vec<u8>, choices: &mut Choices<'_>) {
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_.%@!#".contains(&byte);
    let (place, word) = (choices.below(text.len() + 1), piece(text, choices, in_word));
    let line = piece(text, choices, |byte| byte != b'\n');
    let (range, with): (_, Vec<u8>) = match choices.below(16) {
        0 => return,
        1 => (place..text.len().min(place + 1), vec![choices.below(256) as u8]),
        2 => (place..text.len().min(place + choices.pick(&[1, 1, 5, 1 << 20])), vec![]),
        3 => (place..place, choices.pick(&SYMBOLS).into()),
        4 => (word, vec![]),
        5 => (line, vec![]),
        6 => (line.start..line.start, [&text[piece(text, choices, |byte| byte != b'\n')], b"\n"].concat()),
        7 => {
            // Repeating a few words makes long lists and deep nests.
            let end = line.end.max(word.end).min(word.end + choices.below(12));
            let start = word.start.saturating_sub(choices.below(3));
            (start..start, text[start..end].repeat(choices.pick(&[1, 3, 300, 5000])))
        }
        8..=10 => {
            let numbers: Vec<_> = NUMBERS.split_whitespace().collect();
            (piece(text, choices, |byte| byte.is_ascii_digit()), choices.pick(&numbers).into())
        }
        11 => (word, text[piece(text, choices, in_word)].into()),
        _ => {
            // A word that starts alike is often of the same kind, so that the text still reads.
            let mut others = (0..40).map(|_| &text[piece(text, choices, in_word)]);
            let other = others.find(|other| other.first() == text.get(word.start)).unwrap_or_default().into();
            (word, other)
        }
    };
    text.splice(range, with);
}

/// Gives whether the mutant was still a module.
fn check(
    seed: &str,
    name: &str,
    read: fn(&str) -> windlass::Result<Module>,
    choices: &mut Choices<'_>,
) -> bool {
    let mut bytes = seed.as_bytes().to_vec();
    (0..choices.pick(&[1, 1, 1, 2, 2, 4])).for_each(|_| mutate(&mut bytes, &mut choices.fork()));
    let text = String::from_utf8_lossy(&bytes).into_owned();
    // A stack overflow leaves no time to print anything.
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), &text).unwrap();
    survives(choices, move || read(&text))
}

fn read_wir(text: &str) -> windlass::Result<Module> {
    Module::parse(text).inspect(|module| drop(unless_refused(run_lines(text, module))))
}

#[test]
fn mutated_wir_gives_only_errors() {
    static SEEDS: LazyLock<Vec<String>> = LazyLock::new(|| seeds("wir", WIR));
    read_wir(WIR).unwrap();
    campaign::each(4000, |choices| {
        let seed = match choices.one_in(2) {
            true => programs::generate(choices.pick(&[Kind::Plain, Kind::Ordinary]), &mut choices.fork())
                .module
                .to_string(),
            false => SEEDS[choices.below(SEEDS.len())].clone(),
        };
        check(&seed, "mutant.wir", read_wir, choices)
    });
}

#[test]
fn mutated_llvm_gives_only_errors() {
    static SEEDS: LazyLock<Vec<String>> = LazyLock::new(|| seeds("ll", LLVM));
    windlass_llvm::parse(LLVM).unwrap();
    campaign::each(4000, |choices| {
        check(&SEEDS[choices.below(SEEDS.len())], "mutant.ll", windlass_llvm::parse, choices)
    });
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let savings: [fn(&str) -> String; 7] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\u{feff}{}", text.split_once('\n').unwrap().1),
        |text| text.replace("\n  ", "\n\t").replace(" = ", "\t=\t").replace(", %", ",\t%"),
        |text| format!("\n \n{}", text.replace('\n', " \t\n\n\t\r\n")),
        |text| text.trim_end().to_owned(),
        |text| text.replace("%next", "%\"nächste 次\"").replace("%wide", "%größe").replace("\n}", " ; é\n}"),
    ];
    let wir = |text: &str| {
        let module = Module::parse(text).unwrap();
        let calls: Vec<_> = run_lines(text, &module).unwrap().into_iter().map(|line| line.args).collect();
        format!("{module}{calls:?}")
    };
    let llvm = |text: &str| windlass_llvm::parse(text).unwrap().to_string();
    for save in savings {
        assert_eq!(wir(&save(WIR)), wir(WIR));
        assert_eq!(llvm(&save(LLVM)), llvm(LLVM));
    }
}
