//! Where a worker listens.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use ferrodml_error::{Error, Result, error};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// A name in lower case, or an IP address.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub const DEFAULT_PORT: u16 = 4040;

    /// From `host`, `host:port` or `[IPv6]:port`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => {
                (host, port.parse().ok())
            }
            _ => (text, Some(default_port)),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_name = !host.is_empty() && host.chars().all(|own| own.is_ascii_alphanumeric() || ".-_".contains(own));
        match port {
            Some(port) if is_name || host.parse::<Ipv6Addr>().is_ok() => Ok(Self { host: host.to_lowercase(), port }),
            _ => Err(error!(Value, "{text:?} is not the address of a site, such as `clinic.example:8001`")),
        }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Self::DEFAULT_PORT)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_may_be_left_out() {
        let read = |text: &str| text.parse::<Address>().map(|own| own.to_string()).ok();
        for (text, full) in [("Host", "host:4040"), ("10.0.0.1:81", "10.0.0.1:81"), ("[::1]:9", "[::1]:9")] {
            assert_eq!(read(text).as_deref(), Some(full));
        }
        assert!(read("[::1]") == read("::1") && read("::1").is_some());
        assert!(["", ":1", "a:", "a:70000", "a b:1", "http:"].iter().all(|text| read(text).is_none()));
    }
}
