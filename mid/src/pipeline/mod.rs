//! Lists of passes, and their text.

mod custom;
mod optimiser;
mod passes;

use std::fmt;
use std::sync::{Arc, LazyLock};

use windlass_ir::{Error, Result};

pub use custom::{Analyses, Pass};
pub(crate) use optimiser::Job;
pub use optimiser::Optimiser;
use passes::{Builtin, PASSES, Settings};

const O1: &str = "slots-to-ssa,simplify-cfg,egraph,simplify-cfg,compact";
const O2: &str = "infer,\
    split-slots,slots-to-ssa,simplify-cfg,split-params,egraph<escapes>,simplify-cfg,compact,\
    tail-recursion,inline,\
    split-slots,slots-to-ssa,simplify-cfg,sccp,egraph<escapes>,simplify-cfg,\
    merge-branches,rotate,simplify-cfg,\
    licm,promote,unswitch,remove-checks,predicate,loop-idioms,exit-values,flatten,peel,sink,\
    simplify-cfg,carry-loads,reassociate,\
    split-slots,slots-to-ssa,simplify-cfg,egraph<escapes>,dead-stores,simplify-cfg,rotate,compact,\
    offer-inlining,\
    version,split-loops,version,distribute,vectorise,relay,licm,merge-loads,slp,sink,unroll,copy-tails,tidy<escapes>,reduce-strength,tidy,rebase";

/// `O3` is `O2` with nests restructured before their elements are promoted, and after their shortest loops are gone.
static O3: LazyLock<String> =
    LazyLock::new(|| O2.replacen("licm,promote,", "licm,flatten,restructure,licm,promote,", 1));

/// The names that stand for several passes.
fn lists() -> [(&'static str, &'static str); 4] {
    [("default<O0>", ""), ("default<O1>", O1), ("default<O2>", O2), ("default<O3>", &O3)]
}

#[derive(Clone)]
pub(crate) enum Entry {
    Builtin(&'static Builtin, Settings),
    Custom(Arc<dyn Pass>),
}

impl Entry {
    fn name(&self) -> &'static str {
        match self {
            Self::Builtin(pass, _) => pass.name,
            Self::Custom(pass) => pass.name(),
        }
    }
}

/// A list of passes to run over each function. The default one is empty.
#[derive(Clone, Default)]
pub struct Pipeline(Arc<Vec<Entry>>);

impl Pipeline {
    /// The passes of `O1`.
    pub fn standard() -> Self {
        static PARSED: LazyLock<Pipeline> = LazyLock::new(|| Pipeline::parse(O1).expect("the list is right"));
        PARSED.clone()
    }

    /// The passes of `O2`.
    pub fn thorough() -> Self {
        static PARSED: LazyLock<Pipeline> = LazyLock::new(|| Pipeline::parse(O2).expect("the list is right"));
        PARSED.clone()
    }

    /// The passes of `O3`.
    pub fn restructuring() -> Self {
        static PARSED: LazyLock<Pipeline> =
            LazyLock::new(|| Pipeline::parse(&O3).expect("the list is right"));
        PARSED.clone()
    }

    /// The passes with these names, separated by commas, as in `default<O1>,inline<allowance=100>,print<stats>`.
    pub fn parse(list: &str) -> Result<Self> {
        Self::parse_with(list, &[])
    }

    /// The same, where a name may also be that of one of your `own` passes.
    pub fn parse_with(list: &str, own: &[Arc<dyn Pass>]) -> Result<Self> {
        let mut entries = Vec::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            if let Some(pass) = own.iter().find(|pass| pass.name() == item) {
                entries.push(Entry::Custom(pass.clone()));
            } else if let Some((_, list)) = lists().into_iter().find(|list| list.0 == item) {
                entries.extend(Self::parse(list)?.0.iter().cloned());
            } else {
                entries.push(builtin(item).ok_or_else(|| unknown(item, own))??);
            }
        }
        Ok(Self(Arc::new(entries)))
    }

    /// The same passes after `canonical-nans`.
    pub fn with_canonical_nans(&self) -> Self {
        let first = builtin("canonical-nans").and_then(Result::ok);
        Self(Arc::new(first.into_iter().chain(self.0.iter().cloned()).collect()))
    }

    /// Whether any of the passes is a [`Pass`] of your own.
    pub fn has_own_passes(&self) -> bool {
        self.0.iter().any(|entry| matches!(entry, Entry::Custom(_)))
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// The passes whose result callers inline, and those that then finish a function for its own sake.
    pub(crate) fn halves(&self) -> (&[Entry], &[Entry]) {
        let is_offer =
            |entry: &Entry| matches!(entry, Entry::Builtin(pass, _) if pass.name == "offer-inlining");
        self.0.split_at(self.0.iter().position(is_offer).unwrap_or(self.0.len()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|entry| matches!(entry, Entry::Builtin(pass, _) if pass.name == name))
    }
}

fn builtin(item: &str) -> Option<Result<Entry>> {
    let find = |name| PASSES.iter().find(|pass| pass.name == name);
    let (pass, parameters) = find(item).map(|pass| (pass, "")).or_else(|| {
        let (name, parameters) = item.strip_suffix('>')?.split_once('<')?;
        Some((find(name)?, parameters))
    })?;
    Some(pass.settings(parameters).map(|settings| Entry::Builtin(pass, settings)))
}

fn unknown(item: &str, own: &[Arc<dyn Pass>]) -> Error {
    let passes = PASSES.iter().map(|pass| pass.name).chain(own.iter().map(|pass| pass.name()));
    let known: Vec<_> = passes.chain(lists().map(|list| list.0)).collect();
    Error::invalid(format!("there is no pass `{item}`; the passes are {}", known.join(", ")))
}

/// The list that [`Pipeline::parse`] reads.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |entry: &Entry| match entry {
            Entry::Builtin(pass, settings) => pass.spelling(settings),
            Entry::Custom(pass) => pass.name().to_owned(),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({self})")
    }
}
