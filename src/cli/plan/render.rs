//! A plan for a terminal, a program or a pull request.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::compare::Plan;
use super::diagram::diagram;
use super::difference::{Difference, Effect};
use crate::cli::output::{BOLD, GREEN, RED, YELLOW};
use crate::cli::workload::Workload;
use crate::text::{counted, printable};

/// GitHub refuses a comment of more than 65,536 characters.
const LONGEST_MARKDOWN: usize = 60_000;
const LONGEST_MARKDOWN_TEXT: usize = 500;
const MARKDOWN_LINES_PER_WORKLOAD: usize = 20;
const MARKDOWN_NAMES_PER_GROUP: usize = 50;
const SAMPLE: usize = 5;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For a pull-request comment
    Markdown,
}

/// `others` are the plans of the environments. A reader is shown only those that say something else.
pub fn write(out: &mut impl Write, plan: &Plan, others: &[Plan], format: Format) -> anyhow::Result<()> {
    let differing = Vec::from_iter(others.iter().filter(|other| other.workloads != plan.workloads));
    match format {
        Format::Text => {
            write_text(out, plan)?;
            differing.iter().try_for_each(|other| writeln!(out).and_then(|()| write_text(out, other)))?;
        }
        Format::Json => {
            let by_name = others.iter().filter_map(|other| Some((other.environment.clone()?, to_json(other))));
            let mut json = to_json(plan);
            if let Some(fields) = json.as_object_mut().filter(|_| !others.is_empty()) {
                fields.insert("environments".into(), by_name.collect());
            }
            writeln!(out, "{json:#}")?;
        }
        Format::Markdown => {
            let longest = LONGEST_MARKDOWN / (differing.len() + 1);
            let texts = Vec::from_iter([plan].into_iter().chain(differing).map(|plan| markdown(plan, longest)));
            out.write_all(texts.join("\n").as_bytes())?;
        }
    }
    Ok(())
}

impl Effect {
    fn is_harmful(self) -> bool {
        matches!(self, Self::Refused | Self::Unschedulable | Self::NoRoom)
    }

    fn words(self) -> &'static str {
        match self {
            Self::Refused => "newly refused",
            Self::Unschedulable => "left without a node",
            Self::NoRoom => "left without room",
            Self::NewNode => "in need of a new node",
            Self::LetIn => "newly let in",
            Self::Schedulable => "given a node",
            Self::Changed => "changed",
            Self::Warned => "told something else",
        }
    }
}

impl Difference {
    fn text(&self) -> String {
        let origin = self.origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default();
        format!("{origin}{}", printable(&self.message))
    }
}

fn effects(differences: &BTreeSet<Difference>) -> BTreeSet<Effect> {
    differences.iter().map(|difference| difference.effect).collect()
}

fn effects_in_words(differences: &BTreeSet<Difference>) -> String {
    effects(differences).into_iter().map(Effect::words).collect::<Vec<_>>().join(", ")
}

/// The gravest first.
fn ranked(plan: &Plan) -> Vec<(&Workload, &BTreeSet<Difference>)> {
    let mut workloads: Vec<_> = plan.workloads.iter().collect();
    workloads.sort_by_key(|(_, differences)| differences.first().map(|difference| difference.effect));
    workloads
}

/// Workloads with the same differences, the gravest first.
fn groups(plan: &Plan) -> Vec<(Vec<&Workload>, &BTreeSet<Difference>)> {
    let (mut groups, mut positions) = (Vec::<(Vec<_>, _)>::new(), BTreeMap::new());
    for (workload, differences) in ranked(plan) {
        let position = *positions.entry(differences).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((members, _)) => members.push(workload),
            None => groups.push((vec![workload], differences)),
        }
    }
    groups
}

/// A reviewer needs each name of what would break, and of the rest a sample.
fn named<'a>(members: &'a [&'a Workload], differences: &BTreeSet<Difference>) -> (&'a [&'a Workload], usize) {
    let most = if differences.iter().any(|difference| difference.effect.is_harmful()) { usize::MAX } else { SAMPLE };
    let (named, rest) = members.split_at(members.len().min(most));
    (named, rest.len())
}

fn heading_of_many(plan: &Plan, members: &[&Workload]) -> String {
    let are_workloads = members.iter().all(|member| plan.seen.get(*member) == Some(&true));
    format!("{} {}", members.len(), if are_workloads { "workloads" } else { "objects" })
}

fn summary(plan: &Plan) -> String {
    let (workloads, others) = (plan.totals(true), plan.totals(false));
    let part = |(different, all): (usize, usize), one, many| match plan.workloads.is_empty() {
        true => counted(all, one, many),
        false => format!("{different} of {}", counted(all, one, many)),
    };
    // Nodes and namespaces are often among the manifests only for the policies to read.
    let total = match (workloads, others) {
        ((_, 0), (_, 1..)) => part(others, "object", "objects"),
        (_, (0, _)) => part(workloads, "workload", "workloads"),
        _ => format!(
            "{} and {}",
            part(workloads, "workload", "workloads"),
            part(others, "other object", "other objects")
        ),
    };
    if plan.workloads.is_empty() {
        return format!("No differences in {total}.");
    }
    let counts = Effect::value_variants()
        .iter()
        .copied()
        .map(|effect| (plan.count(effect), effect))
        .filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, effect)| format!("{count} {}", effect.words())).collect();
    format!("Differences in {total}: {}.", counts.join(", "))
}

fn revisions(plan: &Plan) -> String {
    let to = plan.to.as_ref().map_or("the working tree".into(), |commit| format!("{commit:.12}"));
    let environment = plan.environment.as_ref().map(|name| format!(", in the environment {name}")).unwrap_or_default();
    format!("from {:.12} to {to}{environment}", plan.from)
}

const FIT_NOT_CHECKED: &str = "Whether the pods still fit a node was not checked";

fn write_text(out: &mut impl Write, plan: &Plan) -> std::io::Result<()> {
    writeln!(out, "Plan {}\n", revisions(plan))?;
    for (members, differences) in groups(plan) {
        let heading = if let [only] = *members { only.title() } else { heading_of_many(plan, &members) };
        writeln!(out, "{BOLD}{}{BOLD:#}: {}", printable(&heading), effects_in_words(differences))?;
        for difference in differences {
            let style = match difference.effect {
                effect if effect.is_harmful() => RED,
                Effect::Changed if !difference.is_gone => GREEN,
                _ => YELLOW,
            };
            writeln!(out, "  {style}{} {}{style:#}", if difference.is_gone { '-' } else { '+' }, difference.text())?;
        }
        if members.len() > 1 {
            let (named, rest) = named(&members, differences);
            named.iter().try_for_each(|member| writeln!(out, "    {}", printable(&member.title())))?;
            if rest > 0 {
                writeln!(out, "    and {rest} more; `-o json` names all")?;
            }
        }
        writeln!(out)?;
    }
    if let Some(reason) = &plan.moves.fit_not_checked {
        writeln!(out, "{YELLOW}{FIT_NOT_CHECKED}: {}{YELLOW:#}", printable(reason))?;
    }
    writeln!(out, "{BOLD}{}{BOLD:#}", summary(plan))
}

fn to_json(plan: &Plan) -> Value {
    let difference = |difference: &Difference| {
        let origin = difference.origin.as_ref();
        json!({
            "effect": difference.effect,
            "revision": if difference.is_gone { "from" } else { "to" },
            "policy": origin.map(|origin| &*origin.policy),
            "file": origin.map(|origin| &*origin.file),
            "line": origin.map(|origin| origin.line),
            "message": difference.message,
        })
    };
    let workload = |(workload, differences): (&Workload, &BTreeSet<Difference>)| {
        json!({
            "namespace": workload.namespace,
            "kind": workload.kind,
            "name": workload.name,
            "effects": effects(differences),
            "differences": differences.iter().map(difference).collect::<Vec<_>>(),
        })
    };
    let by_effect: BTreeMap<_, _> =
        Effect::value_variants().iter().map(|effect| (*effect, plan.count(*effect))).collect();
    json!({
        "from": plan.from,
        "to": plan.to,
        "workloads": ranked(plan).into_iter().map(workload).collect::<Vec<_>>(),
        "fitNotChecked": plan.moves.fit_not_checked,
        "summary": {
            "workloads": plan.totals(true).1,
            "otherObjects": plan.totals(false).1,
            "different": plan.workloads.len(),
            "effects": by_effect,
        },
    })
}

fn markdown(plan: &Plan, longest: usize) -> String {
    let mut out = format!("### usher plan {}\n\n**{}**\n\n", revisions(plan), summary(plan));
    if let Some(reason) = &plan.moves.fit_not_checked {
        out += &format!("{FIT_NOT_CHECKED}: {}\n\n", code(reason));
    }
    out.extend(Some(diagram(&plan.moves)).filter(|diagram| diagram.len() < longest / 2));
    let mut left = plan.workloads.len();
    for (members, differences) in groups(plan) {
        let heading = if let [only] = *members { code(&only.title()) } else { heading_of_many(plan, &members) };
        let mut entry = format!("- {heading}: **{}**\n", effects_in_words(differences));
        for difference in differences.iter().take(MARKDOWN_LINES_PER_WORKLOAD) {
            entry += &format!(
                "  - {}: {}\n",
                if difference.is_gone { "no longer" } else { "now" },
                code(&difference.text())
            );
        }
        if differences.len() > MARKDOWN_LINES_PER_WORKLOAD {
            entry += &format!("  - and {} more\n", differences.len() - MARKDOWN_LINES_PER_WORKLOAD);
        }
        if members.len() > 1 {
            let names = named(&members, differences).0.iter().take(MARKDOWN_NAMES_PER_GROUP);
            let mut names = Vec::from_iter(names.map(|member| code(&member.title())));
            names.extend((members.len() > names.len()).then(|| format!("and {} more", members.len() - names.len())));
            entry += &format!("  - in {}\n", names.join(", "));
        }
        if out.len() + entry.len() > longest {
            return out + &format!("- and {left} more; `usher plan` shows the rest\n");
        }
        left -= members.len();
        out += &entry;
    }
    out
}

/// A code span that the text cannot close. Inside one, Markdown, HTML, links and mentions are all inert.
fn code(text: &str) -> String {
    let text = printable(text);
    let (shown, rest) = text.split_at(text.floor_char_boundary(LONGEST_MARKDOWN_TEXT));
    let longest_run = shown.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run == 0 && !shown.is_empty() { "" } else { " " };
    format!("{fence}{padding}{shown}{}{padding}{fence}", if rest.is_empty() { "" } else { "…" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code_span() {
        assert_eq!(code("web"), "`web`");
        assert_eq!(code("a` [x](y) ``\n# @all"), "``` a` [x](y) ``\\n# @all ```");
        assert!(code(&"é".repeat(1000)).ends_with("é…`"));
    }
}
