//! Telling which entries of two lists are the same ones.

use crate::json::{Json, Pointer, Token};
use crate::scheduling::Toleration;

/// Whether two entries of the list under this key are the same one, perhaps edited.
pub fn is_same_entry(list_key: &str, left: &Json, right: &Json) -> bool {
    let identity = match list_key {
        "tolerations" => return Toleration::from_json(left).is_same(&Toleration::from_json(right)),
        "volumeMounts" => "mountPath",
        _ => "name",
    };
    left.get(identity).is_some_and(|value| right.get(identity) == Some(value))
}

/// Where the field of `from` is in `to`: list entries are followed by their names, or else by position.
pub fn counterpart<'p>(field: &'p Pointer, mut from: &Json, mut to: &Json) -> Option<Pointer> {
    /// Keeps following all entries of a list linear in its length.
    const FARTHEST_MOVE: usize = 256;
    let mut list_key = "";
    let follow = |token: &'p Token| match token {
        Token::Key(key) => {
            (from, to, list_key) = (from.field(key), to.field(key), key);
            Some(token.clone())
        }
        Token::Index(index) => {
            let index = *index;
            let (entry, others) = (from.items().get(index)?, to.items());
            let has_identity = is_same_entry(list_key, entry, entry);
            let mut nearest_first =
                (0..=index).rev().take(FARTHEST_MOVE).chain((index + 1..others.len()).take(FARTHEST_MOVE));
            let is_it = |other: &Json| is_same_entry(list_key, entry, other);
            let position =
                if has_identity { nearest_first.find(|&at| others.get(at).is_some_and(is_it))? } else { index };
            (from, to) = (entry, others.get(position)?);
            Some(Token::Index(position))
        }
    };
    field.tokens().iter().map(follow).collect()
}
