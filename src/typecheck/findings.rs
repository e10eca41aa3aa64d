//! What all runs have found at each place in the code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::json::Text;
use crate::rego::Code;
use crate::rego::flow::Site;

/// One place can be checked in several ways.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Field,
    Comparison,
    Argument,
}

pub enum Fault {
    /// The field, and what lacks it, as in "a Pod".
    NoField {
        name: Text,
        owners: BTreeSet<Text>,
        help: Option<String>,
    },
    Other {
        message: String,
        help: Option<String>,
    },
}

type Key = ((Arc<str>, usize), Site, Check);

#[derive(Default)]
pub struct Findings {
    /// `None` where some run has found nothing wrong.
    places: BTreeMap<Key, Option<(Code, Fault)>>,
    faults_in_modules: usize,
    /// If a run was cut short, it may have missed the use that makes a module's code right.
    is_incomplete: bool,
}

impl Findings {
    pub fn note(&mut self, code: &Code, site: &Site, check: Check, fault: Option<Fault>) {
        let key = (code.identity(), site.clone(), check);
        self.faults_in_modules += usize::from(fault.is_some() && site.module.is_some());
        match (self.places.get_mut(&key), fault) {
            (
                Some(Some((_, Fault::NoField { owners, help, .. }))),
                Some(Fault::NoField { owners: more, help: other, .. }),
            ) => {
                owners.extend(more);
                *help = help.take().or(other);
            }
            (Some(_), Some(_)) => {}
            (_, fault) => drop(self.places.insert(key, fault.map(|fault| (code.clone(), fault)))),
        }
    }

    pub fn note_incomplete_run(&mut self) {
        self.is_incomplete = true;
    }

    /// How often one has been noted.
    pub fn faults_in_modules(&self) -> usize {
        self.faults_in_modules
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let places = self.places.into_iter().filter(|((_, site, _), _)| !self.is_incomplete || site.module.is_none());
        let diagnostic = |((_, site, _), found): (Key, Option<(Code, Fault)>)| {
            let (code, fault) = found?;
            let (message, help) = match fault {
                Fault::NoField { name, owners, help } => (no_field(&owners, &name), help),
                Fault::Other { message, help } => (message, help),
            };
            Some(help.into_iter().fold(code.error(site.span(), message), Diagnostic::with_help))
        };
        places.filter_map(diagnostic).collect()
    }
}

fn no_field(owners: &BTreeSet<Text>, name: &str) -> String {
    match &Vec::from_iter(owners.iter().map(|owner| &**owner))[..] {
        [only] => format!("{only} has no field `{name}` here"),
        several => format!("neither {} has a field `{name}` here", several.join(" nor ")),
    }
}
