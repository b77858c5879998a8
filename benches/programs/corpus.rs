//! The programs of the corpus, and their LLVM IR.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::succeed;
use windlass_bridge::{Machine, X64};

pub const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus");
const PREPARED: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/corpus");

/// The four libraries are compiled for this too, though not run.
const AARCH64: Machine = Machine { triple: "aarch64-unknown-linux-gnu", cpu: "baseline" };
const LIBRARIES: &str = "programs";

/// One program, for one machine.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub group: String,
    pub name: String,
    pub machine: Machine,
    corpus: PathBuf,
}

impl Program {
    /// Every program, in order. One is a C file in a group's folder, or a folder there with a driver.
    pub fn all(corpus: &Path) -> Result<Vec<Self>> {
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut programs = Vec::new();
        for group in entries(corpus)?.iter().filter(|path| path.is_dir()) {
            let is_program =
                |path: &PathBuf| path.extension() == Some("c".as_ref()) || path.join("driver.c").exists();
            let sources = entries(group)?.into_iter().filter(is_program);
            programs.extend(sources.map(|path| Self {
                group: stem(group),
                name: stem(&path),
                machine: X64,
                corpus: corpus.into(),
            }));
        }
        programs.sort();
        let libraries = programs.iter().filter(|program| program.group == LIBRARIES);
        let for_aarch64 = |program: &Self| Self {
            group: format!("aarch64/{LIBRARIES}"),
            name: program.name.clone(),
            machine: AARCH64,
            corpus: corpus.into(),
        };
        programs.extend(libraries.map(for_aarch64).collect::<Vec<_>>());
        Ok(programs)
    }

    pub fn runs_here(&self) -> bool {
        self.machine == X64
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }

    /// The path of a file that is made from this program.
    pub fn file(&self, extension: &str) -> PathBuf {
        Path::new(PREPARED).join(format!("{}.{extension}", self.label()))
    }

    /// Brings the program's IR and its expected output up to date, and gives the path of the IR.
    pub fn prepare(&self) -> Result<PathBuf> {
        let folder = Path::new(PREPARED).join(if self.runs_here() { "" } else { "aarch64" });
        let target = self.machine.triple.replace("-unknown", "");
        succeed(
            Command::new(Path::new(CORPUS).join("prepare"))
                .arg(folder)
                .args(["--target", &target, "--only", &self.name, "--corpus"])
                .arg(&self.corpus),
        )?;
        Ok(self.file("ll"))
    }

    /// The prepared IR after LLVM's inliner, with no other optimisation but the promotion of the slots that it frees.
    pub fn inlined(&self) -> Result<PathBuf> {
        let (from, to) = (self.file("ll"), self.file("inlined.ll"));
        let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        if modified(&to) <= modified(&from) {
            let passes = "-passes=cgscc(inline),function(sroa)";
            succeed(Command::new("opt-22").args(["-S", passes]).arg(from).arg("-o").arg(&to))?;
        }
        Ok(to)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The same IR with its local symbols made hidden globals, so that its functions can be split
/// between two objects. The symbols keep their order, and so their handles.
pub fn without_locals(text: &str) -> String {
    let expose = |line: &str| {
        let start = if line.starts_with("define ") {
            "define ".len()
        } else {
            line.strip_prefix('@')?.find(" = ")? + 4
        };
        let rest =
            ["internal ", "private "].iter().find_map(|linkage| line[start..].strip_prefix(linkage))?;
        Some(format!("{}hidden {rest}", &line[..start]))
    };
    text.split_inclusive('\n').map(|line| expose(line).unwrap_or_else(|| line.to_owned())).collect()
}
