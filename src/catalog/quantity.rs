//! Kubernetes' quantities, such as `500m` and `1Gi`.

use crate::json::{Json, View};

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NANOS: i128 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

#[derive(Clone)]
pub struct Quantity {
    /// Rounded up.
    pub nanos: i128,
    notation: Notation,
    /// The text, where Kubernetes takes it for canonical without checking.
    kept: Option<String>,
}

impl Quantity {
    /// `None` if it is malformed, or beyond 10^29.
    pub fn from_json(value: &Json) -> Option<Self> {
        match value.view() {
            View::String(text) => Self::parse(text.trim()),
            View::Number(number) => Self::parse(number.to_string().trim_end_matches(".0")),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let length = unsigned.find(|each: char| !each.is_ascii_digit() && each != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at_checked(length)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
        let (notation, factor, exponent) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(index), _) => (Notation::Decimal, 1, index * 3 - 9),
            (_, Some(index)) => (Notation::Binary, 1 << (index * 10), 0),
            _ => (Notation::Exponent, 1, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
        };
        let scale = exponent - i32::try_from(fraction.len()).ok()?;
        let (size, power) = (digits.checked_mul(factor)?, 10_i128.checked_pow((scale + 9).unsigned_abs())?);
        let size = if scale >= -9 { size.checked_mul(power)? } else { size.checked_add(power - 1)? / power };
        let size = if notation == Notation::Binary { size.min(i128::from(i64::MAX) * NANOS) } else { size };
        let is_kept = match notation {
            Notation::Binary => fraction.is_empty() && digits % 8 != 0 && digits * factor < 10_i128.pow(14),
            _ => {
                scale % 3 == 0
                    && scale >= -9
                    && digits % 1_000 != 0
                    && !whole.trim_start_matches('0').is_empty()
                    && digits < NANOS * NANOS
            }
        };
        Some(Self {
            nanos: if text.starts_with('-') { -size } else { size },
            notation,
            kept: is_kept.then(|| text.into()),
        })
    }

    /// The API server does this to the amounts in a list of resources.
    pub fn rounded_up_to_thousandths(self) -> Self {
        const THOUSANDTH: i128 = NANOS / 1_000;
        match self.nanos % THOUSANDTH {
            0 => self,
            rest => Self { nanos: (self.nanos - rest).saturating_add(rest.signum() * THOUSANDTH), kept: None, ..self },
        }
    }

    pub fn canonical(self) -> String {
        if self.nanos == 0 {
            return "0".into();
        }
        let reduced = |mut size: i128, base: i128, most: usize| {
            let mut steps = 0;
            while size % base == 0 && steps < most {
                (size, steps) = (size / base, steps + 1);
            }
            (size, steps)
        };
        let is_binary =
            self.notation == Notation::Binary && self.nanos % NANOS == 0 && self.nanos.abs() >= 1_024 * NANOS;
        let ((size, steps), suffixes) = match is_binary {
            true => (reduced(self.nanos / NANOS, 1_024, BINARY.len() - 1), &BINARY[..]),
            false => (reduced(self.nanos, 1_000, DECIMAL.len() - 1), &DECIMAL[..]),
        };
        self.kept.unwrap_or_else(|| match suffixes.get(steps).copied().unwrap_or_default() {
            suffix if suffix.is_empty() || self.notation != Notation::Exponent => format!("{size}{suffix}"),
            _ => format!("{size}e{}", steps as i32 * 3 - 9),
        })
    }
}

/// What a pod spec's containers ask for, as the scheduler adds it up: sidecars run beside the others, and each other
/// init container beside the sidecars before it. `None` if none asks.
pub fn total_request(spec: &Json, resource: &str) -> Option<Quantity> {
    let request = |container: &Json| Quantity::from_json(container.at(&["resources", "requests", resource]));
    let sum = |left: Option<Quantity>, right: Option<Quantity>| {
        left.into_iter().chain(right).reduce(|left, right| Quantity {
            nanos: left.nanos.saturating_add(right.nanos),
            notation: if left.nanos == 0 { right.notation } else { left.notation },
            kept: None,
        })
    };
    let larger = |left: Option<Quantity>, right: Option<Quantity>| {
        left.into_iter().chain(right).reduce(|left, right| if right.nanos > left.nanos { right } else { left })
    };
    let mut total = spec.field("containers").items().iter().map(request).fold(None, sum);
    let (mut sidecars, mut peak) = (None, None);
    for container in spec.field("initContainers").items() {
        if container.str_at(&["restartPolicy"]) == "Always" {
            (total, sidecars) = (sum(total, request(container)), sum(sidecars, request(container)));
        } else {
            peak = larger(peak, sum(request(container), sidecars.clone()));
        }
    }
    larger(total, peak)
}
