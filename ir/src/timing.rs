//! Where compile time goes, pass by pass.

use std::time::{Duration, Instant};

/// The time spent in each pass, summed over functions. The default one is off, and reads no clock.
#[derive(Clone, Debug, Default)]
pub struct PassTimes {
    enabled: bool,
    totals: Vec<(&'static str, Duration)>,
}

impl PassTimes {
    /// Empty totals, which are kept only if `enabled`.
    pub fn new(enabled: bool) -> Self {
        Self { enabled, totals: Vec::new() }
    }

    /// Runs `pass`, and charges its time to `name`.
    #[inline]
    pub fn time<T>(&mut self, name: &'static str, pass: impl FnOnce() -> T) -> T {
        let started = self.enabled.then(Instant::now);
        let result = pass();
        if let Some(started) = started {
            self.add(name, started.elapsed());
        }
        result
    }

    /// Charges time to `name`.
    pub fn add(&mut self, name: &'static str, time: Duration) {
        match self.totals.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.totals.push((name, time)),
        }
    }

    /// Each pass with its total, in the order in which they first ran.
    pub fn totals(&self) -> &[(&'static str, Duration)] {
        &self.totals
    }
}
