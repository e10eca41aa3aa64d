//! The API server's rules for names and labels. Each check says what is wrong, to follow the text's name.

pub type Check = fn(&str) -> Result<(), &'static str>;

/// A label, annotation, taint or toleration key: `name` or `example.com/name`.
pub fn qualified_name(text: &str) -> Result<(), &'static str> {
    let name = match text.split_once('/') {
        Some((prefix, _)) if subdomain(prefix).is_err() => {
            return Err("the part before `/` must be a lower-case DNS name");
        }
        Some((_, name)) => name,
        None => text,
    };
    if name.is_empty() { Err("the name must not be empty") } else { label_value(name) }
}

/// Unlike a label key, its prefix may have capitals.
pub fn annotation_key(text: &str) -> Result<(), &'static str> {
    qualified_name(&text.to_ascii_lowercase())
}

pub fn label_value(text: &str) -> Result<(), &'static str> {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    if !text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c)) {
        Err("only letters, digits, `-`, `_` and `.` are allowed")
    } else if text.len() > 63 {
        Err("at most 63 characters are allowed")
    } else if text.is_empty() || (text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric)) {
        Ok(())
    } else {
        Err("it must start and end with a letter or digit")
    }
}

/// The name of a node, and of most other objects.
pub fn subdomain(text: &str) -> Result<(), &'static str> {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if !text.chars().all(|c| is_alphanumeric(c) || "-.".contains(c)) {
        Err("only lower-case letters, digits, `-` and `.` are allowed")
    } else if text.len() > 253 {
        Err("at most 253 characters are allowed")
    } else if text.split('.').all(|part| part.starts_with(is_alphanumeric) && part.ends_with(is_alphanumeric)) {
        Ok(())
    } else {
        Err("each part must start and end with a letter or digit")
    }
}

pub fn anything(_: &str) -> Result<(), &'static str> {
    Ok(())
}

/// A number as tolerations compare it: without `+`, and without leading zeros.
pub fn decimal_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}
