//! Address ranges.

use std::net::IpAddr;

use ipnet::IpNet;
use regorus::Value;

use super::{Builtin, text};

pub const ALL: &[Builtin] = &[
    ("net.cidr_contains", 2, contains),
    ("net.cidr_overlap", 2, contains),
    ("net.cidr_intersects", 2, |arguments| {
        let (left, right) = (network(arguments, 0)?, network(arguments, 1)?);
        Some((left.contains(&right) || right.contains(&left)).into())
    }),
];

fn network(arguments: &[Value], index: usize) -> Option<IpNet> {
    text(arguments, index)?.parse().ok()
}

fn contains(arguments: &[Value]) -> Option<Value> {
    let address = text(arguments, 1)?.parse::<IpAddr>().ok().map(|address| address.to_canonical().into());
    Some(network(arguments, 0)?.contains(&address.or_else(|| network(arguments, 1))?).into())
}
