//! Amounts with a unit, with OPA's rounding.

use num_bigint::BigUint;
use regorus::Value;

use super::{Builtin, guard, text};
use crate::rego::syntax::has_long_exponent;

const LONGEST_AMOUNT: usize = 1_000;
const PREFIXES: &str = "kmgtpe";

pub const ALL: &[Builtin] = &[("units.parse", 1, parse), ("units.parse_bytes", 1, parse_bytes)];

struct Amount {
    sign: &'static str,
    numerator: BigUint,
    denominator: BigUint,
}

fn parse(arguments: &[Value]) -> Option<Value> {
    const DECIMALS: u32 = 10;
    let (Amount { sign, numerator, denominator }, unit) = read("units.parse", text(arguments, 0)?)?;
    let (numerator, denominator) = match unit.as_str() {
        "m" => (numerator, denominator * 1_000_u32),
        _ => (numerator * factor(&unit.to_lowercase())?, denominator),
    };
    let scale = BigUint::from(10_u32).pow(DECIMALS);
    let rounded = (numerator * &scale * 2_u32 + &denominator) / (denominator * 2_u32);
    let number = format!("{sign}{}.{:010}", &rounded / &scale, &rounded % &scale);
    Value::from_numeric_string(number.trim_end_matches('0').trim_end_matches('.')).ok()
}

fn parse_bytes(arguments: &[Value]) -> Option<Value> {
    let (amount, unit) = read("units.parse_bytes", &text(arguments, 0)?.to_lowercase())?;
    let factor = factor(unit.strip_suffix('b').filter(|rest| !rest.is_empty()).unwrap_or(&unit))?;
    let amount = amount.as_float();
    let Amount { sign, numerator, denominator } = Amount { numerator: amount.numerator * factor, ..amount }.as_float();
    Value::from_numeric_string(&format!("{sign}{}", numerator / denominator)).ok()
}

fn factor(unit: &str) -> Option<u64> {
    let (base, prefix) = unit.strip_suffix('i').map_or((1_000_u64, unit), |prefix| (1_024, prefix));
    match prefix.len() {
        0 => unit.is_empty().then_some(1),
        1 => Some(base.pow(PREFIXES.find(prefix)? as u32 + 1)),
        _ => None,
    }
}

/// The number, and the unit after it. An `e` is the unit exa unless a digit or a sign follows it.
fn read(builtin: &str, text: &str) -> Option<(Amount, String)> {
    if text.len() > LONGEST_AMOUNT || has_long_exponent(text) {
        return guard::too_large(builtin);
    }
    let text = text.replace('"', "");
    let (number, unit) = text.split_at_checked(text.rfind(|last: char| last.is_ascii_digit() || last == '.')? + 1)?;
    let (decimal, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = decimal.strip_prefix(['-', '+']).unwrap_or(decimal);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = Some([whole, fraction].concat()).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    let exponent =
        exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() < 1_000)? - fraction.len() as i32;
    let power = |exponent: i32| BigUint::from(10_u32).pow(exponent.max(0).unsigned_abs());
    let sign = if decimal.starts_with('-') { "-" } else { "" };
    let numerator = digits.parse::<BigUint>().ok()? * power(exponent);
    Some((Amount { sign, numerator, denominator: power(-exponent) }, unit.into()))
}

impl Amount {
    /// Rounded to the 64 significant bits of Go's `big.Float`, which decide whether `0.1kb` is 100 or 99.
    fn as_float(&self) -> Self {
        const BITS: i64 = 64;
        let powers = |shift: i64| [shift, -shift].map(|shift| BigUint::from(1_u32) << shift.max(0).unsigned_abs());
        let mut shift = BITS - (self.numerator.bits() as i64 - self.denominator.bits() as i64);
        let [up, down] = powers(shift);
        shift -= i64::from((&self.numerator * up / (&self.denominator * down)).bits() as i64 > BITS);
        let [up, down] = powers(shift);
        let (numerator, denominator) = (&self.numerator * &up, &self.denominator * &down);
        let (mantissa, twice_the_rest) = (&numerator / &denominator, numerator % &denominator * 2_u32);
        let rounds_up = twice_the_rest > denominator || (twice_the_rest == denominator && mantissa.bit(0));
        Self { sign: self.sign, numerator: (mantissa + u32::from(rounds_up)) * down, denominator: up }
    }
}
