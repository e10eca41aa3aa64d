//! Chooses the webhook entries for one resource and operation.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{self, RequiredLabel};
use super::region::{Key, Region};
use crate::policy::FailurePolicy;

/// For each failure policy. The API server tries every entry on every request.
const MAX_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub failure_policy: FailurePolicy,
    pub region: Region,
    /// Narrows the region further, where selectors alone would take too many entries.
    pub expression: Option<String>,
}

#[derive(Clone, Default)]
pub struct Cover {
    pub selections: Vec<Selection>,
    /// Whether `Fail` had to cover requests that no `Fail` policy can match.
    pub is_too_wide: bool,
}

/// What the policies need to see.
pub type Needs = BTreeMap<FailurePolicy, BTreeSet<Region>>;

impl Cover {
    /// Covers the needs, less what is `taken` by entries for a wildcard. As far as the number of entries allows, no
    /// two of them overlap, so that a request makes one call.
    pub fn for_needs(needs: &Needs, taken: &[Selection]) -> Self {
        let mut cover = Self::default();
        // `Fail` comes first, so that it keeps what both need.
        for (&failure_policy, regions) in needs {
            let regions = Region::merged(regions.clone());
            let earlier = taken.iter().chain(&cover.selections);
            let earlier = earlier.filter(|each| each.failure_policy <= failure_policy && each.expression.is_none());
            let earlier: Vec<Region> = earlier.map(|each| each.region.clone()).collect();
            let plain = |region| Selection { failure_policy, region, expression: None };
            match (disjoint(&regions, &earlier), failure_policy) {
                (Some(parts), _) => cover.selections.extend(parts.into_iter().map(plain)),
                (None, FailurePolicy::Fail | FailurePolicy::Standby) => cover.summarise(regions),
                (None, FailurePolicy::Ignore) => {
                    let hull = vec![Region::hull(&regions)];
                    cover.selections.extend(disjoint(&hull, &earlier).unwrap_or(hull).into_iter().map(plain));
                }
            }
        }
        cover
    }

    /// `Fail` entries that may overlap. Regions that differ only in their marks share one.
    fn summarise(&mut self, regions: Vec<Region>) {
        let (mut unmarked, mut groups) = (Vec::new(), BTreeMap::<Region, Vec<(RequiredLabel, Region)>>::new());
        for region in regions {
            match RequiredLabel::split_from(&region) {
                Some((mark, rest)) => groups.entry(rest).or_default().push((mark, region)),
                None => unmarked.push(region),
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        if groups.len() > MAX_ENTRIES {
            (groups, self.is_too_wide) = (vec![groups.into_iter().flatten().collect()], true);
        }
        if unmarked.len() > MAX_ENTRIES {
            (unmarked, self.is_too_wide) = (vec![Region::hull(&unmarked)], true);
        }
        let failing = |region, expression| Selection { failure_policy: FailurePolicy::Fail, region, expression };
        self.selections.extend(unmarked.into_iter().map(|region| failing(region, None)));
        for group in groups {
            let (marks, regions): (Vec<RequiredLabel>, Vec<Region>) = group.into_iter().unzip();
            let expression = (marks.len() > 1).then(|| cel::has_any(&marks));
            self.is_too_wide |= expression == Some(None);
            self.selections.push(failing(Region::hull(&regions), expression.flatten()));
        }
    }
}

/// The regions less the earlier ones, cut so that none overlap. `None` if that takes too many.
fn disjoint(regions: &[Region], earlier: &[Region]) -> Option<Vec<Region>> {
    let (mut cut, mut covered) = (Vec::new(), Vec::from_iter(earlier));
    for region in regions {
        let mut parts = vec![region.clone()];
        for other in &covered {
            parts = parts.into_iter().flat_map(|part| part.minus(other)).collect();
            if cut.len() + parts.len() > 2 * MAX_ENTRIES {
                return None;
            }
        }
        if !parts.is_empty() {
            covered.push(region);
            cut.extend(parts);
        }
        if cut.len() > MAX_ENTRIES {
            return None;
        }
    }
    Some(cut)
}

impl Selection {
    /// How many of the object's labels may be missing. If usher adds a label, the object moves to an entry with
    /// fewer; that one must come later, as only an entry that was called is invoked again after other webhooks.
    pub fn labels_avoided(&self) -> usize {
        self.region.0.iter().filter(|(key, values)| matches!(key, Key::ObjectLabel(_)) && values.absent).count()
    }
}
