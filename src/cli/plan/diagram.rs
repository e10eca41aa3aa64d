//! The moves of a plan as a Mermaid flowchart, which GitHub and GitLab draw in a comment.

use std::cmp::Reverse;

use super::moves::{Destination, Moves};
use crate::json::Text;
use crate::text::counted;

const MOST_ARROWS: usize = 12;
const LONGEST_LINE: usize = 60;

/// Empty if no pod moves.
pub fn diagram(moves: &Moves) -> String {
    let mut flows = Vec::from_iter(&moves.flows);
    flows.sort_by_key(|(_, pods)| Reverse(**pods));
    let rest: usize = flows.iter().skip(MOST_ARROWS).map(|(_, pods)| *pods).sum();
    let (mut boxes, mut arrows) = (Vec::new(), String::new());
    for (ends, pods) in flows.into_iter().take(MOST_ARROWS) {
        let [from, to] = ends.each_ref().map(|end| {
            boxes.iter().position(|known| *known == end).unwrap_or_else(|| {
                boxes.push(end);
                boxes.len() - 1
            })
        });
        arrows += &format!("  n{from} -->|{}| n{to}\n", counted(*pods, "pod", "pods"));
    }
    if boxes.is_empty() {
        return String::new();
    }
    let boxes = boxes.iter().enumerate().map(|(number, end)| {
        let lines: Vec<String> = caption(end, moves).iter().map(|line| as_text(line)).collect();
        format!("  n{number}[\"{}\"]\n", lines.join("<br>"))
    });
    let rest =
        if rest == 0 { String::new() } else { format!("Not drawn: {}.\n\n", counted(rest, "more pod", "more pods")) };
    format!("```mermaid\nflowchart LR\n{}{arrows}```\n\n{rest}", boxes.collect::<String>())
}

fn caption(destination: &Destination, moves: &Moves) -> Vec<String> {
    let selector = moves.selectors.get(destination).cloned().unwrap_or_default();
    match destination {
        Destination::Nowhere => vec!["no node".into()],
        Destination::Pools(pools) => {
            vec![selector, format!("new nodes of {}", pools.iter().map(Text::as_str).collect::<Vec<_>>().join(", "))]
        }
        Destination::Nodes(nodes) => {
            let fullness = moves.rooms.as_ref().and_then(|[now, then]| now.fullness(nodes).zip(then.fullness(nodes)));
            let resources =
                fullness.into_iter().flat_map(|(now, then)| ["CPU", "memory"].into_iter().zip(now).zip(then));
            let lines = resources.map(|((resource, now), then)| format!("{resource} {now}% to {then}%"));
            [selector, counted(nodes.len(), "node", "nodes")].into_iter().chain(lines).collect()
        }
    }
}

/// Whatever could end a label, a fence or a line, or start markup or a directive, is written as an entity.
fn as_text(text: &str) -> String {
    let mut written = String::new();
    for character in text.chars().take(LONGEST_LINE) {
        let is_plain = character.is_ascii_alphanumeric() || " =.,-/()!".contains(character);
        if is_plain || (character == '%' && !written.ends_with('%')) {
            written.push(character);
        } else {
            written += &format!("#{};", u32::from(if character.is_control() { ' ' } else { character }));
        }
    }
    if text.chars().nth(LONGEST_LINE).is_some() { written + "..." } else { written }
}

#[test]
fn text_cannot_leave_its_label() {
    assert_eq!(as_text("pool=a, CPU 5%"), "pool=a, CPU 5%");
    assert_eq!(as_text("\"]\n```<b>%%{"), "#34;#93;#32;#96;#96;#96;#60;b#62;%#37;#123;");
}
