//! The audit's output. What is for programs is written as it comes, so that memory does not grow with the cluster.

use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};

use super::groups::Groups;
use crate::audit::{Category, Row};
use crate::cli::inputs::KubeconfigArgs;
use crate::cli::workload::Workload;
use crate::cli::{Outcome, output};
use crate::engine::Context;
use crate::policy::Mode;
use crate::review::Review;
use crate::stored::StoredObject;
use crate::text::counted;
use crate::yaml;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    /// One wgpolicyk8s.io report for each object with findings
    Policyreport,
    /// A shell script of the restarts that would mend the findings
    Commands,
}

impl Row {
    /// In a PolicyReport's terms.
    fn result(&self) -> &'static str {
        match self.finding.mode {
            _ if self.finding.is_error() => "error",
            Mode::Enforce if !self.is_uncertain => "fail",
            _ => "warn",
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    objects: usize,
    objects_with_findings: usize,
    violations: usize,
    missing_changes: usize,
    stale_changes: usize,
    split_drifts: usize,
    errors: usize,
    /// Counted in none of the above.
    uncertain: usize,
}

pub struct Report<'a, W> {
    out: W,
    format: Format,
    revision: &'a str,
    context: &'a Context,
    summary: Summary,
    groups: Groups,
    has_begun: bool,
}

impl<'a, W: Write> Report<'a, W> {
    pub fn new(out: W, format: Format, revision: &'a str, context: &'a Context) -> Self {
        Self {
            out,
            format,
            revision,
            context,
            summary: Summary::default(),
            groups: Groups::default(),
            has_begun: false,
        }
    }

    pub fn add(&mut self, subject: &StoredObject, review: &Review, rows: &[Row]) -> anyhow::Result<()> {
        self.summary.objects += 1;
        self.summary.objects_with_findings += usize::from(rows.iter().any(|row| !row.is_uncertain));
        for row in rows {
            *match row.category {
                _ if row.is_uncertain => &mut self.summary.uncertain,
                Category::StaleChange => &mut self.summary.stale_changes,
                Category::SplitDrift => &mut self.summary.split_drifts,
                Category::Violation => &mut self.summary.violations,
                Category::MissingChange => &mut self.summary.missing_changes,
                Category::Error => &mut self.summary.errors,
            } += 1;
        }
        let workload = || Workload::containing(subject, review).or_its_cron_job(&*self.context.cluster);
        match self.format {
            _ if rows.is_empty() => Ok(()),
            Format::Table | Format::Commands => {
                let is_its_pod = subject.is_pod() && subject.controller().is_some();
                self.groups.add(workload(), is_its_pod, rows);
                Ok(())
            }
            Format::Json => {
                let workload = workload();
                rows.iter().try_for_each(|row| self.add_to_json(subject, review, &workload, row))
            }
            Format::Policyreport => {
                let report = yaml::to_string(&self.policy_report(subject, review, rows).into());
                Ok(self.out.write_all(format!("---\n{report}").as_bytes())?)
            }
        }
    }

    pub fn finish(mut self, kube: &KubeconfigArgs) -> anyhow::Result<Outcome> {
        match self.format {
            Format::Table => {
                self.groups.write_table(&mut self.out)?;
                writeln!(self.out, "{}", self.summary.line())?;
            }
            Format::Json => {
                let opening = if self.has_begun { "" } else { JSON_OPENING };
                let (revision, summary) = (json!(self.revision), serde_json::to_string(&self.summary)?);
                writeln!(self.out, "{opening}\n],\n\"revision\": {revision},\n\"summary\": {summary}}}")?;
            }
            Format::Commands => {
                self.groups.write_commands(&mut self.out, kube, &*self.context.cluster)?;
                output::note(&self.summary.line());
            }
            Format::Policyreport => output::note(&self.summary.line()),
        }
        Ok(if self.summary.objects_with_findings == 0 { Outcome::Fine } else { Outcome::Findings })
    }

    fn add_to_json(
        &mut self,
        subject: &StoredObject,
        review: &Review,
        workload: &Workload,
        row: &Row,
    ) -> anyhow::Result<()> {
        let origin = &row.finding.origin;
        let entry = json!({
            "object": reference(subject, review),
            "workload": workload,
            "type": row.category.name(),
            "mode": row.finding.mode.name(),
            "uncertain": row.is_uncertain,
            "policy": *origin.policy,
            "file": *origin.file,
            "line": origin.line,
            "message": row.message(),
        });
        let separator = if std::mem::replace(&mut self.has_begun, true) { "," } else { JSON_OPENING };
        Ok(self.out.write_all(format!("{separator}\n  {entry}").as_bytes())?)
    }

    fn policy_report(&self, subject: &StoredObject, review: &Review, rows: &[Row]) -> Value {
        let result = |row: &Row| {
            let origin = &row.finding.origin;
            json!({
                "source": "usher",
                "policy": *origin.policy,
                "rule": format!("{}:{}", origin.file, origin.line),
                "category": row.category.name(),
                "result": row.result(),
                "message": row.message(),
                "timestamp": {"seconds": self.context.now.as_second(), "nanos": 0},
                "properties": {"mode": row.finding.mode.name(), "revision": self.revision},
            })
        };
        let count = |result: &str| rows.iter().filter(|row| row.result() == result).count();
        let scope = reference(subject, review);
        let mut metadata = serde_json::Map::new();
        // An object's own name may be too long for a report's, or have characters that it may not.
        let identity = format!("{}/{}", subject.kind.unversioned(), review.name());
        let hash = crate::text::short_digest(&identity, 10);
        metadata.insert("name".into(), format!("usher-{hash}").into());
        metadata.insert("labels".into(), json!({"app.kubernetes.io/managed-by": "usher"}));
        if !review.namespace.is_empty() {
            metadata.insert("namespace".into(), json!(*review.namespace));
        }
        // The report goes when its object does.
        if let Some(owner) = scope.as_object().filter(|fields| fields.contains_key("uid")) {
            let mut owner = owner.clone();
            owner.remove("namespace");
            metadata.insert("ownerReferences".into(), json!([owner]));
        }
        json!({
            "apiVersion": "wgpolicyk8s.io/v1alpha2",
            "kind": if review.namespace.is_empty() { "ClusterPolicyReport" } else { "PolicyReport" },
            "metadata": metadata,
            "scope": scope,
            "results": rows.iter().map(result).collect::<Vec<_>>(),
            "summary": {"pass": 0, "skip": 0, "fail": count("fail"), "warn": count("warn"), "error": count("error")},
        })
    }
}

const JSON_OPENING: &str = "{\"findings\": [";

/// An ObjectReference.
fn reference(subject: &StoredObject, review: &Review) -> Value {
    let fields = [
        ("apiVersion", subject.object.str_at(&["apiVersion"])),
        ("kind", &review.kind.name),
        ("namespace", &review.namespace),
        ("name", review.name()),
        ("uid", subject.metadata("uid")),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

impl Summary {
    fn line(&self) -> String {
        let parts = [
            (self.violations, "violation", "violations"),
            (self.missing_changes, "missing change", "missing changes"),
            (self.stale_changes, "stale change", "stale changes"),
            (self.split_drifts, "drifted split", "drifted splits"),
            (self.errors, "error", "errors"),
            (self.uncertain, "uncertain finding", "uncertain findings"),
        ];
        let parts: Vec<_> =
            parts.iter().filter(|part| part.0 > 0).map(|(n, one, many)| counted(*n, one, many)).collect();
        let objects = counted(self.objects, "object", "objects");
        if parts.is_empty() {
            return format!("{objects} checked: no findings.");
        }
        format!("{objects} checked, {} with findings: {}.", self.objects_with_findings, parts.join(", "))
    }
}
