//! What a profile says of a function as a whole. Its branches' counts are the weights of their edges.

/// Code that is expected to run less often than this never ran. An edge without weight still gets a trace of flow.
const NEVER: f32 = 0.1;

/// How much a function ran while it was profiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Heat {
    /// How often it was called.
    pub calls: u64,
    /// How often its busiest block ran.
    pub peak: u64,
    /// The count from which a block is among those that the whole program spent its time in.
    pub hot: u64,
}

/// What a piece of code is worth, by a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Temperature {
    /// The program spent its time in code like this.
    Hot,
    /// It ran.
    Warm,
    /// It never ran.
    Cold,
}

impl Heat {
    /// That of the function's busiest block.
    pub fn temperature(self) -> Temperature {
        self.judge(self.peak as f32)
    }

    /// That of code with this [frequency](crate::analysis::Frequencies).
    pub fn at(self, frequency: f32) -> Temperature {
        self.judge(self.calls as f32 * frequency)
    }

    fn judge(self, count: f32) -> Temperature {
        match count {
            ..NEVER => Temperature::Cold,
            _ if count < self.hot as f32 => Temperature::Warm,
            _ => Temperature::Hot,
        }
    }
}
