//! Tells a stray edit of a configuration from a fight with another writer, which both would keep up for ever.

use std::time::{Duration, Instant};

use crate::json::Json;

/// So many edits in a row are undone at once.
const PROMPT_REPAIRS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A repair that lasts this long ends the fight.
const PEACE: Duration = Duration::from_secs(60);

/// Of one configuration.
#[derive(Default)]
pub struct Drift {
    /// The webhooks that were last written, and when.
    written: Option<(Json, Instant)>,
    repairs: u32,
}

impl Drift {
    pub fn is_fight(&self) -> bool {
        self.repairs >= PROMPT_REPAIRS
    }

    /// Webhooks that are new are never kept waiting.
    pub fn may_write(&self, webhooks: &Json, now: Instant) -> bool {
        let Some((_, written_at)) = self.written.as_ref().filter(|(written, _)| written == webhooks) else {
            return true;
        };
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.repairs.saturating_sub(PROMPT_REPAIRS)));
        !self.is_fight() || now - *written_at >= pause.min(LONGEST_PAUSE)
    }

    pub fn note_write(&mut self, webhooks: &Json, now: Instant) {
        let earlier = self.written.replace((webhooks.clone(), now));
        self.repairs = self.repairs.saturating_add(earlier.is_some_and(|(written, _)| written == *webhooks).into());
    }

    pub fn note_in_step(&mut self, now: Instant) {
        if self.written.as_ref().is_some_and(|(_, written_at)| now - *written_at >= PEACE) {
            self.repairs = 0;
        }
    }
}

/// The field manager that last changed the configuration, other than usher.
pub fn other_writer(configuration: &Json) -> &str {
    let managers = configuration.at(&["metadata", "managedFields"]).items().iter();
    let others = managers.filter(|entry| entry.str_at(&["manager"]) != "usher");
    others.max_by_key(|entry| entry.str_at(&["time"])).map_or("another writer", |entry| entry.str_at(&["manager"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_slows_down_to_the_longest_pause_and_ends_with_a_repair_that_lasts() {
        let (mut drift, webhooks, start) = (Drift::default(), Json::from("a"), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let mut write = |second: &u64| {
            let may_write = drift.may_write(&webhooks, at(*second));
            may_write.then(|| drift.note_write(&webhooks, at(*second))).is_some()
        };
        let writes: Vec<u64> = (0..1_100).filter(&mut write).collect();
        assert_eq!(writes, [0, 1, 2, 3, 18, 48, 108, 228, 468, 768, 1_068]);
        assert!(drift.is_fight() && drift.may_write(&"b".into(), at(1_100)));
        drift.note_in_step(at(1_128));
        assert!(!drift.is_fight() && drift.may_write(&webhooks, at(1_129)));
    }
}
