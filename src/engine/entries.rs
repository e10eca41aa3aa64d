//! Following list entries from one form of an object to another.

use crate::catalog::Schema;
use crate::json::{Json, Pointer, Token};

/// Where the field of `from` is in `to`: list entries are followed by their keys, or else by position.
pub fn counterpart<'s>(
    field: &Pointer,
    mut from: &Json,
    mut to: &Json,
    schema: impl FnOnce() -> Schema<'s>,
) -> Option<Pointer> {
    /// Keeps following all entries of a list linear in its length.
    const FARTHEST_MOVE: usize = 256;
    if field.tokens().iter().all(|token| matches!(token, Token::Key(_))) {
        return Some(field.clone());
    }
    let (mut schema, mut list_name, mut found) = (schema(), "", Vec::new());
    for token in field.tokens() {
        match token {
            Token::Key(key) => {
                (from, to, list_name) = (from.field(key), to.field(key), key);
                found.push(token.clone());
            }
            Token::Index(index) => {
                let (entry, others) = (from.items().get(*index)?, to.items());
                let is_it = |other: &Json| schema.is_same_entry(list_name, entry, other);
                let mut nearest_first =
                    (0..=*index).rev().take(FARTHEST_MOVE).chain((index + 1..others.len()).take(FARTHEST_MOVE));
                let position =
                    if is_it(entry) { nearest_first.find(|&at| others.get(at).is_some_and(is_it))? } else { *index };
                (from, to) = (entry, others.get(position)?);
                found.push(Token::Index(position));
            }
        }
        schema = schema.child(token).unwrap_or(Schema::any());
    }
    Some(found.into_iter().collect())
}
