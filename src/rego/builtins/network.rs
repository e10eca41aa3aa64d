//! Address ranges.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use regorus::Value;

use super::{Builtin, text};
use crate::rego::{limits, value};

pub const ALL: &[Builtin] = &[
    ("net.cidr_contains", 2, contains),
    ("net.cidr_is_valid", 1, |arguments| Some(network(arguments, 0).is_some().into())),
    ("net.cidr_overlap", 2, contains),
    ("net.cidr_intersects", 2, |arguments| {
        let (left, right) = (network(arguments, 0)?, network(arguments, 1)?);
        Some((holds(left, right.network()) || holds(right, left.network())).into())
    }),
    ("net.cidr_contains_matches", 2, contains_matches),
    ("net.cidr_merge", 1, |arguments| {
        let networks: Vec<IpNet> = value::entries(arguments.first()?)?.map(with_usual_mask).collect::<Option<_>>()?;
        Some(IpNet::aggregate(&networks).iter().map(|each| each.to_string().into()).collect::<BTreeSet<Value>>().into())
    }),
];

fn network(arguments: &[Value], index: usize) -> Option<IpNet> {
    text(arguments, index)?.parse().ok()
}

/// To Go, `::ffff:10.0.0.1` is an IPv4 address, and a range of such addresses an IPv4 range.
fn holds(range: IpNet, address: IpAddr) -> bool {
    let [first, last, address] = [range.network(), range.broadcast(), address].map(|each| each.to_canonical());
    first.is_ipv4() == address.is_ipv4() && first <= address && (address <= last || last.is_ipv4() != first.is_ipv4())
}

fn contains(arguments: &[Value]) -> Option<Value> {
    let (outer, inner) = (network(arguments, 0)?, text(arguments, 1)?.parse::<IpAddr>().ok().map(IpNet::from));
    let inner = inner.or_else(|| network(arguments, 1))?;
    Some((holds(outer, inner.network()) && holds(outer, inner.broadcast())).into())
}

/// Go gives a bare IPv4 address the mask of its class.
fn with_usual_mask(entry: &Value) -> Option<IpNet> {
    let text = entry.as_string().ok()?;
    let Ok(address) = text.parse::<Ipv4Addr>() else { return text.parse().ok() };
    let class = address.to_bits().leading_ones().min(2) as u8;
    IpNet::new(address.into(), 8 * (class + 1)).ok()
}

fn contains_matches(arguments: &[Value]) -> Option<Value> {
    let (networks, candidates, mut matches) = (keyed(arguments.first()?)?, keyed(arguments.get(1)?)?, BTreeSet::new());
    for (network_key, network) in networks {
        for (key, candidate) in &candidates {
            limits::check_time()?;
            limits::reserve(0)?;
            if contains(&[network.clone(), candidate.clone()])? == true.into() {
                matches.insert(Value::from(vec![network_key.clone(), key.clone()]));
            }
        }
    }
    Some(matches.into())
}

/// The addresses in an argument, each with its key. An entry that is an array stands for its first element.
fn keyed(argument: &Value) -> Option<Vec<(Value, Value)>> {
    let entries: Vec<(Value, &Value)> = match argument {
        Value::String(_) => vec![(argument.clone(), argument)],
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.into(), item)).collect(),
        Value::Set(items) => items.iter().map(|item| (item.clone(), item)).collect(),
        _ => argument.as_object().ok()?.iter().map(|(key, field)| (key.clone(), field)).collect(),
    };
    let address =
        |entry: &Value| if let Value::Array(parts) = entry { parts.first().cloned() } else { Some(entry.clone()) };
    entries.into_iter().map(|(key, entry)| Some((key, address(entry)?))).collect()
}
