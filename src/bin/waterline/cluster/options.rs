//! The flags that describe a cluster, and this process's place in it.

use std::net::SocketAddr;
use std::time::Duration;

use itertools::Itertools;

use crate::failure::{Failure, Result};
use crate::flags;
use crate::limits::PROCESSES;
use crate::text::counted;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Several processes")]
pub struct Cluster {
    /// Every process's address, in the same order for all. Each reads its own FILE and prints its
    /// share of the keys
    #[arg(id = "cluster", long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    #[arg(value_parser = address, requires = "process", conflicts_with = "plot")]
    pub addresses: Vec<String>,

    /// Which of those addresses this process listens on, counted from 0
    #[arg(id = "process", long, value_name = "N", required = false, requires = "cluster")]
    pub own: usize,

    /// Allow addresses other than loopback. Traffic is not encrypted or authenticated, so whoever
    /// can reach them can read events and forge them
    #[arg(long, requires = "cluster")]
    trusted_network: bool,

    /// Fail if another process has not started, or has been silent, for this long
    #[arg(long = "peer-timeout", value_name = "DURATION", value_parser = timeout)]
    #[arg(default_value = "30s", requires = "cluster")]
    pub timeout: Duration,
}

impl Cluster {
    pub fn check(&self) -> Result<()> {
        let (addresses, own, count) = (&self.addresses, self.own, self.addresses.len());
        let mistake = if count > PROCESSES {
            format!("`--cluster` has {count} addresses, and the limit is {PROCESSES}")
        } else if let Some(address) = addresses.iter().duplicates().next() {
            format!("`--cluster` has {address} twice; give each process its own port")
        } else if own >= count {
            let (all, last) = (counted(count as u64, "place"), count - 1);
            format!("`--process {own}` is not in `--cluster`, which has {all}; use 0 to {last}")
        } else if let Some(address) = addresses.iter().find(|address| !is_loopback(address))
            && !self.trusted_network
        {
            format!(
                "`--cluster` has {address}, and whoever can reach that can read events and forge \
                 them; use loopback addresses, or add `--trusted-network` if only your own machines \
                 can"
            )
        } else {
            return Ok(());
        };
        Err(Failure::usage(mistake))
    }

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

/// Any other name may lead to another machine, now or when it is next looked up.
fn is_loopback(address: &str) -> bool {
    match address.parse::<SocketAddr>() {
        Ok(address) => address.ip().is_loopback(),
        Err(_) => address.to_ascii_lowercase().starts_with("localhost:"),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = flags::duration(text)?;
    if timeout < Duration::from_secs(1) {
        return Err("use 1s or more, or a busy process would be taken for a dead one".into());
    }
    Ok(timeout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_network_may_reach_beyond_the_machine() {
        let check = |address: &str, trusted_network| {
            let addresses = vec!["127.0.0.1:2100".into(), address.into()];
            Cluster { addresses, own: 0, trusted_network, timeout: Duration::ZERO }.check()
        };
        for address in ["127.0.0.2:2101", "[::1]:2101", "localhost:2101"] {
            assert_eq!(check(address, false), Ok(()));
        }
        for address in ["192.0.2.1:2101", "0.0.0.0:2101", "localhost.example:2101"] {
            let refusal = check(address, false).unwrap_err().to_string();
            assert!(refusal.contains(address) && refusal.contains("--trusted-network"));
            assert_eq!(check(address, true), Ok(()));
        }
    }
}
