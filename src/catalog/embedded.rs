//! The profiles that usher carries: of the built-in kinds, and of some operators' kinds.

use std::sync::LazyLock;

use super::kind::Kind;
use super::profile::Profile;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::reader::Reader;
use crate::yaml;

type Profiles = Vec<(Vec<Kind>, Profile)>;

const OF_KUBERNETES: &str = include_str!("data/kinds.yaml");
const OF_OPERATORS: &str = include_str!("data/operators.yaml");

static KUBERNETES: LazyLock<Profiles> = LazyLock::new(|| read(OF_KUBERNETES, &mut Vec::new()));
static OPERATORS: LazyLock<Profiles> = LazyLock::new(|| read(OF_OPERATORS, &mut Vec::new()));

fn read(text: &str, problems: &mut Vec<Diagnostic>) -> Profiles {
    let file = SourceFile::new("profiles.yaml", text.into());
    let documents = yaml::parse(&file, problems);
    documents.iter().filter_map(|document| Reader::new(&file, problems).profile(document, true)).collect()
}

pub fn profile(kind: &Kind) -> Option<&'static Profile> {
    let profiles = if kind.is_built_in() { &KUBERNETES } else { &OPERATORS };
    let is_for_it = |kinds: &[Kind]| kinds.iter().any(|own| own.is(&kind.group, &kind.name));
    profiles.iter().find(|(kinds, _)| is_for_it(kinds)).map(|(_, profile)| profile)
}

pub fn of_kubernetes() -> &'static [(Vec<Kind>, Profile)] {
    &KUBERNETES
}

pub fn operators_kinds() -> impl Iterator<Item = &'static Kind> {
    OPERATORS.iter().flat_map(|(kinds, _)| kinds)
}

#[test]
fn the_profiles_load_whole() {
    let mut problems = Vec::new();
    assert!(read(OF_KUBERNETES, &mut problems).iter().flat_map(|(kinds, _)| kinds).all(Kind::is_built_in));
    assert!(read(OF_OPERATORS, &mut problems).iter().all(|(_, profile)| profile.is_namespaced.is_some()));
    assert!(problems.is_empty(), "{problems:?}");
}
