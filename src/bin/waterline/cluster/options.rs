//! The flags that describe a cluster.

use std::time::Duration;

use crate::failure::{Failure, Result};
use crate::flags;
use crate::limits::PROCESSES;
use crate::text::counted;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Several processes")]
pub struct ClusterOptions {
    /// Every process's address, in the same order for all. Each reads its own FILE and prints its
    /// share of the keys. Traffic is not encrypted or authenticated: use a trusted network
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address)]
    #[arg(requires = "process", conflicts_with = "plot")]
    cluster: Vec<String>,

    /// Which of those addresses this process listens on, counted from 0
    #[arg(long, value_name = "N", requires = "cluster")]
    pub process: Option<usize>,

    /// Fail if another process has not started, or has been silent, for this long [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = timeout, requires = "cluster")]
    peer_timeout: Option<Duration>,
}

/// A cluster, and this process's place in it.
#[derive(Debug)]
pub struct Plan {
    pub addresses: Vec<String>,
    pub own: usize,
    pub timeout: Duration,
}

impl ClusterOptions {
    pub fn plan(&self) -> Result<Option<Plan>> {
        let Some(own) = self.process else { return Ok(None) };
        let (addresses, count) = (self.cluster.clone(), self.cluster.len());
        let repeated = (1..count).find(|&i| addresses[..i].contains(&addresses[i]));
        let mistake = if count > PROCESSES {
            format!("`--cluster` has {count} addresses, and the limit is {PROCESSES}")
        } else if let Some(i) = repeated {
            format!("`--cluster` has {} twice; give each process its own port", addresses[i])
        } else if own >= count {
            let (all, last) = (counted(count as u64, "place"), count - 1);
            format!("`--process {own}` is not in `--cluster`, which has {all}; use 0 to {last}")
        } else {
            let timeout = self.peer_timeout.unwrap_or(DEFAULT_TIMEOUT);
            return Ok(Some(Plan { addresses, own, timeout }));
        };
        Err(Failure::usage(mistake))
    }
}

impl Plan {
    /// How messages speak of a process.
    pub fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.addresses[process])
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.trim().rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(1..))) if !host.is_empty() => Ok(text.trim().into()),
        _ => Err("use a host and a port from 1 to 65535, as in 127.0.0.1:2101"),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = flags::duration(text)?;
    if timeout < Duration::from_secs(1) {
        return Err("use 1s or more, or a busy process would be taken for a dead one".into());
    }
    Ok(timeout)
}
