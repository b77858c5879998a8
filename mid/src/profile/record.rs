//! The file format. A file is a run of records, one for each module, and reading adds them up.
//!
//! A record is made of little-endian words of 64 bits:
//!
//! | Words | What |
//! |---|---|
//! | 4 | `WINDPROF`, the version, the number of words in the record, and the number in its description |
//! | any | the description, in LEB128: the names of the functions that an indirect call may reach, and each function's name, graph and plan |
//! | any | the addresses of those that may be reached, or in a file numbers that stand for them |
//! | any | the counters of each function |
//! | any | a table of targets for each indirect call |
//! | 1 | the checksum of the others |
//!
//! An instrumented module holds such a record as data, and counts in it. In a merged file the description
//! has totals in place of plans, and nothing comes between it and the checksum.

use rustc_hash::FxHashMap;
use windlass_ir::{Block, EntityRef, Error, ErrorKind, Result};

use super::plan::Plan;
use super::shape::Shape;
use super::{Counting, Counts, FunctionProfile, Profile, add_to};

/// What the name of a module's record starts with.
pub const RECORD_PREFIX: &str = "windlass.profile.";

const MAGIC: [u8; 8] = *b"WINDPROF";
const VERSION: u64 = 2;
pub(super) const HEADER_WORDS: usize = 4;
/// How many targets are kept for an indirect call. Each is an address and a count.
pub(super) const TARGETS: usize = 8;
/// The kinds of function in a description. The next number means totals.
const KINDS: [Counting; 3] = [Counting::Blocks, Counting::Edges, Counting::Paths];

/// A step of the checksum multiplies by this odd number and rotates by so many bits. Both can be undone, so
/// a change to any one word shows.
pub(super) const MIX: (u64, u32) = (0x9e37_79b9_7f4a_7c15, 29);

/// The words at which the parts of a record start, and that of its checksum.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) addresses: usize,
    pub(super) counters: usize,
    pub(super) tables: usize,
    pub(super) end: usize,
}

impl Layout {
    pub(super) fn words(self) -> usize {
        self.end + 1
    }
}

pub(super) fn checksum(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |sum, word| (sum ^ word).wrapping_mul(MIX.0).rotate_left(MIX.1))
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

/// A description that is being written.
#[derive(Default)]
pub(super) struct Writer(Vec<u8>);

impl Writer {
    fn count(&mut self, mut count: u64) {
        while count >= 0x80 {
            self.0.push(count as u8 | 0x80);
            count >>= 7;
        }
        self.0.push(count as u8);
    }

    pub(super) fn number(&mut self, number: usize) {
        self.count(number as u64);
    }

    fn numbers(&mut self, numbers: &[usize]) {
        self.number(numbers.len());
        numbers.iter().for_each(|&number| self.number(number));
    }

    pub(super) fn text(&mut self, text: &str) {
        self.number(text.len());
        self.0.extend(text.bytes());
    }

    pub(super) fn function(&mut self, name: &str, shape: &Shape, labels: &[(Block, String)]) {
        self.text(name);
        self.number(labels.len());
        for (node, (block, name)) in labels.iter().enumerate() {
            self.number(block.index());
            self.text(name);
            self.numbers(&shape.targets[shape.edges(node)]);
        }
        self.numbers(&shape.sites);
    }

    pub(super) fn plan(&mut self, plan: &Plan) {
        self.number(KINDS.iter().take_while(|&&kind| kind != plan.counting).count());
        for flags in [&plan.stops, &plan.marks].into_iter().flat_map(|flags| flags.chunks(8)) {
            self.0.push(flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag)));
        }
        self.number(plan.callers.len());
        plan.callers.as_flattened().iter().for_each(|&number| self.number(number));
    }

    fn totals(&mut self, FunctionProfile { counters, counts, .. }: &FunctionProfile) {
        self.number(KINDS.len());
        self.count(counters.map_or(0, |counters| counters + 1));
        counts.nodes.iter().chain(&counts.edges).for_each(|&count| self.count(count));
        self.number(counts.paths.len());
        for (path, &count) in &counts.paths {
            self.numbers(path);
            self.count(count);
        }
        self.number(counts.callees.len());
        for ((site, name), &count) in &counts.callees {
            self.number(*site);
            self.text(name);
            self.count(count);
        }
    }

    /// The header and the description, of a record with this many more words before its checksum.
    pub(super) fn finish(mut self, more: usize) -> Vec<u8> {
        let own = self.0.len().div_ceil(8);
        self.0.resize(8 * own, 0);
        let [version, all, own] =
            [VERSION, (HEADER_WORDS + own + more + 1) as u64, own as u64].map(u64::to_le_bytes);
        [[MAGIC, version, all, own].as_flattened(), &self.0].concat()
    }
}

pub(super) fn write_totals(profile: &Profile) -> Vec<u8> {
    let mut writer = Writer::default();
    writer.number(0);
    writer.number(profile.functions.len());
    for function in profile.functions() {
        writer.function(&function.name, &function.shape, &function.labels);
        writer.totals(function);
    }
    let mut bytes = writer.finish(0);
    bytes.extend(checksum(words(&bytes)).to_le_bytes());
    bytes
}

/// What is left of a record. Its methods give `None` for what no writer makes.
struct Reader<'a> {
    description: &'a [u8],
    words: &'a [u8],
    /// The functions so far, each with whether its indirect calls have tables.
    functions: Vec<(FunctionProfile, bool)>,
}

impl Reader<'_> {
    fn count(&mut self) -> Option<u64> {
        let length = self.description.iter().take(10).position(|&byte| byte < 0x80)?;
        let bytes = self.description.split_off(..=length)?;
        Some(bytes.iter().rfold(0, |count, &byte| count << 7 | u64::from(byte & 0x7f)))
    }

    fn below(&mut self, limit: usize) -> Option<usize> {
        usize::try_from(self.count()?).ok().filter(|&number| number < limit)
    }

    /// Each item takes at least a byte.
    fn length(&mut self) -> Option<usize> {
        self.below(self.description.len())
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.length()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Option<String> {
        let length = self.length()?;
        String::from_utf8(self.description.split_off(..length)?.to_vec()).ok()
    }

    fn flags(&mut self, count: usize) -> Option<Vec<bool>> {
        let bytes = self.description.split_off(..count.div_ceil(8))?;
        Some((0..count).map(|index| bytes[index / 8] >> (index % 8) & 1 != 0).collect())
    }

    fn words(&mut self, count: usize) -> Option<Vec<u64>> {
        Some(words(self.words.split_off(..count.checked_mul(8)?)?).collect())
    }

    fn record(&mut self, profile: &mut Profile) -> Option<()> {
        let names = self.list(Self::text)?;
        let names = self.words(names.len())?.into_iter().zip(names).collect();
        for _ in 0..self.length()? {
            let function = self.function()?;
            self.functions.push(function);
        }
        for (mut function, has_tables) in std::mem::take(&mut self.functions) {
            if has_tables {
                self.tables(&mut function, &names)?;
            }
            profile.add(function);
        }
        self.words.is_empty().then_some(())
    }

    fn function(&mut self) -> Option<(FunctionProfile, bool)> {
        let (name, nodes) = (self.text()?, self.length().filter(|&nodes| nodes > 0)?);
        let (mut shape, mut labels) = (Shape::default(), Vec::new());
        for _ in 0..nodes {
            labels.push((Block::new(self.below(u32::MAX as usize)?), self.text()?));
            shape.targets.extend(self.list(|reader| reader.below(nodes))?);
            shape.ends.push(shape.targets.len());
        }
        shape.sites = self.list(|reader| reader.below(nodes))?;
        let counting = KINDS.get(self.below(KINDS.len() + 1)?);
        let (counters, counts) = match counting {
            Some(&counting) => self.counters(counting, &shape)?,
            None => (self.count()?.checked_sub(1), self.totals(&shape)?),
        };
        Some((FunctionProfile { name, shape, labels, counters, counts }, counting.is_some()))
    }

    fn counters(&mut self, counting: Counting, shape: &Shape) -> Option<(Option<u64>, Counts)> {
        let (stops, marks) =
            (self.flags(shape.nodes().len())?, self.flags(Plan::marks_for(counting, shape))?);
        let has_cycle = || shape.arcs().zip(&marks).any(|((from, to), &is_cut)| to <= from && !is_cut);
        if counting == Counting::Paths && has_cycle() {
            return None;
        }
        let callers = self.list(|reader| Some([reader.below(usize::MAX)?, reader.below(usize::MAX)?]))?;
        let plan = Plan { counting, stops, marks, callers };
        let mut counters = self.words(plan.counters(shape))?;
        let own = counters.len() as u64;
        if counting == Counting::Edges {
            let add = |sum: u64, &[function, node]: &[usize; 2]| {
                Some(sum.saturating_add(*self.functions.get(function)?.0.counts.nodes.get(node)?))
            };
            counters.push(plan.callers.iter().try_fold(0, add)?);
        }
        Some((Some(own), plan.solve(shape, &counters)))
    }

    fn tables(&mut self, function: &mut FunctionProfile, names: &FxHashMap<u64, String>) -> Option<()> {
        let FunctionProfile { shape, counts, .. } = function;
        for site in 0..shape.sites.len() {
            for &[address, count] in self.words(2 * TARGETS)?.as_chunks().0 {
                if let Some(name) = names.get(&address).filter(|_| count > 0) {
                    add_to(counts.callees.entry((site, name.clone())).or_default(), count);
                }
            }
        }
        Some(())
    }

    fn totals(&mut self, shape: &Shape) -> Option<Counts> {
        let mut counts = Counts::zeros(shape);
        for count in counts.nodes.iter_mut().chain(&mut counts.edges) {
            *count = self.count()?;
        }
        let node = |reader: &mut Self| reader.below(shape.nodes().len());
        counts.paths.extend(self.list(|reader| Some((reader.list(node)?, reader.count()?)))?);
        let callee =
            |reader: &mut Self| Some(((reader.below(shape.sites.len())?, reader.text()?), reader.count()?));
        counts.callees.extend(self.list(callee)?);
        Some(counts)
    }
}

/// Reads the record at `offset`, and gives its size.
fn read_record(file: &[u8], offset: usize, has_checksum: bool, profile: &mut Profile) -> Result<usize> {
    let damaged = |cause: &str| {
        Error::new(ErrorKind::Syntax, format!("the profile is damaged: the record at byte {offset} {cause}"))
    };
    let bytes = &file[offset..];
    let header: Vec<_> = words(bytes).take(HEADER_WORDS).collect();
    let (all, own) = match header[..] {
        _ if file.is_empty() => {
            return Err(Error::new(ErrorKind::Syntax, "it is empty, so it isn't a profile"));
        }
        _ if !bytes.iter().zip(MAGIC).all(|(&found, wanted)| found == wanted) => {
            let foreign = || Error::new(ErrorKind::Syntax, "it isn't a Windlass profile");
            return Err(if offset == 0 { foreign() } else { damaged("doesn't start as one does") });
        }
        [_, version, ..] if version != VERSION => {
            let cause =
                format!("the profile has a record of version {version}, and only {VERSION} can be read");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        [_, _, all, own] if all <= bytes.len() as u64 / 8 => (all as usize, own),
        _ => return Err(damaged("is cut short")),
    };
    let (body, sum) = bytes[..8 * all].split_last_chunk().ok_or_else(|| damaged("is empty"))?;
    if has_checksum && checksum(words(body)) != u64::from_le_bytes(*sum) {
        return Err(damaged("doesn't match its checksum"));
    }
    let mut read = || {
        let own = usize::try_from(own).ok()?.checked_mul(8)?;
        let (description, words) = body.get(8 * HEADER_WORDS..)?.split_at_checked(own)?;
        Reader { description, words, functions: Vec::new() }.record(profile)
    };
    read().map(|()| 8 * all).ok_or_else(|| damaged("is malformed"))
}

pub(super) fn read_file(file: &[u8]) -> Result<Profile> {
    let mut profile = Profile::default();
    let mut offset = read_record(file, 0, true, &mut profile)?;
    while offset < file.len() {
        offset += read_record(file, offset, true, &mut profile)?;
    }
    Ok(profile)
}

/// Reads a copy of the record that a running module counts in, which has no checksum yet.
pub fn read_live(record: &[u8]) -> Result<Profile> {
    let mut profile = Profile::default();
    read_record(record, 0, false, &mut profile).map(|_| profile)
}
