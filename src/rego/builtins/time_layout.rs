//! Go's layouts, which show by the time `Mon Jan 2 15:04:05 MST 2006` how any other is written.

use jiff::ZonedDateTime;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

const NAMED: [(&str, &str); 10] = [
    ("ANSIC", "Mon Jan _2 15:04:05 2006"),
    ("UnixDate", "Mon Jan _2 15:04:05 MST 2006"),
    ("RubyDate", "Mon Jan 02 15:04:05 -0700 2006"),
    ("RFC822", "02 Jan 06 15:04 MST"),
    ("RFC822Z", "02 Jan 06 15:04 -0700"),
    ("RFC850", "Monday, 02-Jan-06 15:04:05 MST"),
    ("RFC1123", "Mon, 02 Jan 2006 15:04:05 MST"),
    ("RFC1123Z", "Mon, 02 Jan 2006 15:04:05 -0700"),
    ("RFC3339", "2006-01-02T15:04:05Z07:00"),
    ("RFC3339Nano", "2006-01-02T15:04:05.999999999Z07:00"),
];

/// Each before those that it starts with.
const FIELDS: &str = "January Monday Jan Mon MST 2006 __2 _2 002 01 02 03 04 05 06 15 1 2 3 4 5 PM pm \
    Z07:00:00 Z070000 Z07:00 Z0700 Z07 -07:00:00 -070000 -07:00 -0700 -07";
const MONTHS: &str = "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

/// The layout in pieces: a field, a fraction such as `.000`, or one character that stands for itself.
fn pieces(layout: &str) -> impl Iterator<Item = &str> {
    let mut rest = NAMED.iter().find(|(name, _)| *name == layout).map_or(layout, |(_, layout)| layout);
    std::iter::from_fn(move || {
        let is_field = |field: &&str| match (*field, rest.strip_prefix(field)) {
            ("Jan" | "Mon", Some(after)) => !after.starts_with(|next: char| next.is_ascii_lowercase()),
            ("_2", Some(after)) => !after.starts_with("006"),
            (_, after) => after.is_some(),
        };
        let fraction = rest.strip_prefix(['.', ',']).map(leading_digits).filter(|digits| {
            !digits.is_empty() && ['0', '9'].iter().any(|digit| digits.trim_matches(*digit).is_empty())
        });
        let length = fraction.map(|digits| digits.len() + 1).or_else(|| FIELDS.split(' ').find(is_field).map(str::len));
        let piece;
        (piece, rest) = rest.split_at_checked(length.unwrap_or(rest.chars().next()?.len_utf8()))?;
        Some(piece)
    })
}

fn leading_digits(text: &str) -> &str {
    text.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default()
}

fn is_fraction(piece: &str) -> bool {
    piece.len() > 1 && piece.starts_with(['.', ','])
}

fn is_offset(piece: &str) -> bool {
    piece.len() > 1 && piece.starts_with(['Z', '-'])
}

/// Whole, or cut to three letters if the piece is.
fn names(all: &'static str, piece: &str) -> impl Iterator<Item = &'static str> {
    all.split(' ').map(move |name| name.get(..3).filter(|_| piece.len() == 3).unwrap_or(name))
}

pub fn format(layout: &str, time: &ZonedDateTime) -> String {
    let (is_afternoon, hour, offset) = (time.hour() >= 12, (time.hour() + 11) % 12 + 1, time.offset().seconds());
    let name = |all, piece, index: i8| names(all, piece).nth(index as usize).unwrap_or_default().to_owned();
    let written = |piece| match piece {
        "January" | "Jan" => name(MONTHS, piece, time.month() - 1),
        "Monday" | "Mon" => name(WEEKDAYS, piece, time.weekday().to_monday_zero_offset()),
        "MST" => time.time_zone().to_offset_info(time.timestamp()).abbreviation().into(),
        "2006" => time.year().to_string(),
        "06" => format!("{:02}", time.year() % 100),
        "01" | "1" => format!("{:01$}", time.month(), piece.len()),
        "02" | "2" => format!("{:01$}", time.day(), piece.len()),
        "_2" => format!("{:2}", time.day()),
        "002" => format!("{:03}", time.day_of_year()),
        "__2" => format!("{:3}", time.day_of_year()),
        "15" => format!("{:02}", time.hour()),
        "03" | "3" => format!("{hour:00$}", piece.len()),
        "04" | "4" => format!("{:01$}", time.minute(), piece.len()),
        "05" | "5" => format!("{:01$}", time.second(), piece.len()),
        "PM" | "pm" if !is_afternoon => piece.replace('P', "A").replace('p', "a"),
        _ if is_offset(piece) && piece.starts_with('Z') && offset == 0 => "Z".into(),
        _ if is_offset(piece) => {
            let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
            let parts = [size / 3_600, size / 60 % 60, size % 60].map(|part| format!("{part:02}"));
            format!("{sign}{}", parts.join(if piece.contains(':') { ":" } else { "" }))
                .chars()
                .take(piece.len())
                .collect()
        }
        _ if is_fraction(piece) => {
            let whole: String = piece
                .chars()
                .take(1)
                .chain(format!("{:09}", time.subsec_nanosecond()).chars())
                .take(piece.len())
                .collect();
            if piece.ends_with('9') { whole.trim_end_matches('0').trim_end_matches(['.', ',']).into() } else { whole }
        }
        _ => piece.into(),
    };
    pieces(layout).map(written).collect()
}

/// What is left of the text, and the fields that have been read.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: u32,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    clock: [u32; 3],
    nanosecond: u32,
    is_afternoon: Option<bool>,
    offset_seconds: i64,
}

/// In nanoseconds since 1970.
pub fn parse(layout: &str, text: &str) -> Option<i64> {
    let (mut reader, mut pieces) = (Reader { rest: text, ..Reader::default() }, pieces(layout).peekable());
    while let Some(piece) = pieces.next() {
        while piece == " " && pieces.next_if_eq(&" ").is_some() {}
        reader.read(piece)?;
        // Seconds may have a fraction that the layout does not show.
        if matches!(piece, "05" | "5") && !pieces.peek().is_some_and(|next| is_fraction(next)) {
            reader.read(".9")?;
        }
    }
    let Reader { rest: "", year, month, day, clock: [hour, minute, second], .. } = reader else { return None };
    let small = |number: u32| i8::try_from(number).ok();
    let date = Date::new(year.try_into().ok()?, small(month.unwrap_or(1))?, small(day.unwrap_or(1))?).ok()?;
    let date = match reader.day_of_year {
        Some(ordinal) => {
            date.first_of_year().with().day_of_year(ordinal.try_into().ok()?).build().ok().filter(|own| {
                (month.is_none() || own.month() == date.month()) && (day.is_none() || own.day() == date.day())
            })?
        }
        None => date,
    };
    let hour = match reader.is_afternoon {
        Some(true) if hour < 12 => hour + 12,
        Some(false) if hour == 12 => 0,
        _ => hour,
    };
    let time = date.to_datetime(Time::new(small(hour)?, small(minute)?, small(second)?, 0).ok()?);
    let seconds = Offset::UTC.to_timestamp(time).ok()?.as_second() - reader.offset_seconds;
    (i128::from(seconds) * 1_000_000_000 + i128::from(reader.nanosecond)).try_into().ok()
}

impl Reader<'_> {
    fn read(&mut self, piece: &str) -> Option<()> {
        match piece {
            "January" | "Jan" => self.month = Some(self.name(MONTHS, piece)? + 1),
            "Monday" | "Mon" => _ = self.name(WEEKDAYS, piece)?,
            "MST" => self.zone_name()?,
            "2006" => self.year = self.number(4, 4)?,
            "06" => self.year = self.number(2, 2).map(|year| year + if year < 69 { 2000 } else { 1900 })?,
            "01" | "1" => self.month = Some(self.number(piece.len(), 2)?),
            "02" | "2" => self.day = Some(self.number(piece.len(), 2)?),
            "002" => self.day_of_year = Some(self.number(3, 3)?),
            "_2" | "__2" => {
                (1..piece.len()).for_each(|_| _ = self.take(" "));
                let number = Some(self.number(1, piece.len())?);
                *(if piece == "_2" { &mut self.day } else { &mut self.day_of_year }) = number;
            }
            "15" => self.clock[0] = self.number(1, 2)?,
            "03" | "3" => self.clock[0] = self.number(piece.len(), 2).filter(|hour| *hour <= 12)?,
            "04" | "4" => self.clock[1] = self.number(piece.len(), 2)?,
            "05" | "5" => self.clock[2] = self.number(piece.len(), 2)?,
            "PM" | "pm" => {
                self.is_afternoon = Some(self.take(piece).is_some());
                if self.is_afternoon == Some(false) {
                    self.take(if piece == "PM" { "AM" } else { "am" })?;
                }
            }
            " " if self.rest.is_empty() || self.rest.starts_with(' ') => self.rest = self.rest.trim_start_matches(' '),
            _ if is_offset(piece) => self.offset_seconds = self.offset(piece)?,
            _ if is_fraction(piece) => self.fraction(piece)?,
            _ => self.take(piece)?,
        }
        Some(())
    }

    fn take(&mut self, start: &str) -> Option<()> {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest)
    }

    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<u32> {
        let length =
            Some(leading_digits(self.rest).len().min(most_digits)).filter(|length| *length >= fewest_digits)?;
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(length)?;
        digits.parse().ok()
    }

    fn name(&mut self, all: &'static str, piece: &str) -> Option<u32> {
        let is_next = |name: &str| self.rest.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name));
        let (name, index) = names(all, piece).zip(0..).find(|(name, _)| is_next(name))?;
        self.rest = self.rest.get(name.len()..)?;
        Some(index)
    }

    /// A name does not say which zone it means, so it counts as UTC.
    fn zone_name(&mut self) -> Option<()> {
        let letters = self.rest.bytes().take_while(u8::is_ascii_uppercase).count();
        let (name, rest) = self.rest.split_at_checked(letters)?;
        let hours = rest.strip_prefix(['+', '-']).filter(|_| matches!(name, "" | "GMT")).map(leading_digits);
        let hours = hours.filter(|hours| hours.parse().is_ok_and(|hours: u32| hours <= 23));
        self.rest = rest.get(hours.map_or(0, |hours| hours.len() + 1)..)?;
        (hours.is_some() || letters == 3 || (matches!(letters, 4 | 5) && name.ends_with('T'))).then_some(())
    }

    fn offset(&mut self, piece: &str) -> Option<i64> {
        if piece.starts_with('Z') && self.take("Z").is_some() {
            return Some(0);
        }
        let sign = self.take("+").map(|()| 1).or_else(|| self.take("-").map(|()| -1))?;
        let mut seconds = self.number(2, 2).filter(|hours| *hours <= 24)? * 3_600;
        for unit in [60, 1].into_iter().take(piece.matches("00").count()) {
            self.take(if piece.contains(':') { ":" } else { "" })?;
            seconds += self.number(2, 2).filter(|count| *count <= 60)? * unit;
        }
        Some(sign * i64::from(seconds))
    }

    /// Nines stand for any number of digits, or none, and zeros for exactly as many.
    fn fraction(&mut self, piece: &str) -> Option<()> {
        let digits = self.rest.strip_prefix(['.', ',']).map(leading_digits).unwrap_or_default();
        let digits = if piece.ends_with('9') { digits } else { digits.get(..piece.len() - 1)? };
        if !digits.is_empty() {
            self.nanosecond = format!("{digits:0<9.9}").parse().ok()?;
            self.rest = self.rest.get(digits.len() + 1..)?;
        }
        Some(())
    }
}
