//! What becomes of bad rows: the first stops the run, or they are counted.

use crate::failure::{Failure, Result};
use crate::text::{counted, printable};

pub struct Skipped {
    allowed: bool,
    count: u64,
    first: Option<String>,
}

impl Skipped {
    pub fn new(allowed: bool) -> Self {
        Self { allowed, count: 0, first: None }
    }

    pub fn add(&mut self, rows: u64, describe: impl FnOnce() -> String) -> Result<()> {
        if !self.allowed {
            let way_out = "`--skip-bad-rows` counts such rows and goes on";
            return Err(Failure::usage(format!("{} ({way_out})", describe())));
        }
        self.count += rows;
        self.first.get_or_insert_with(describe);
        Ok(())
    }

    /// For a log that gave no events: skipping every row is a wrong flag, not a result.
    pub fn refuse_any(&self) -> Result<()> {
        match &self.first {
            Some(first) => Err(Failure::usage(format!("every row is bad; the first is {first}"))),
            None => Ok(()),
        }
    }

    pub fn note(&self) -> Option<String> {
        let (skipped, first) = (counted(self.count, "bad row"), self.first.as_ref()?);
        Some(format!("Skipped {skipped}. The first is {}", printable(first)))
    }
}
