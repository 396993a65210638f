//! Dates and times as seconds since 1970. Nothing here asks for the machine's time zone.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, Timelike};
use ferrodml_error::{Result, error};
use ferrodml_kernels::{Dense, Matrix, Pool, parallel};

use crate::tasks::each_run;
use crate::{Cell, Frame, convert};

type Items = Vec<Item<'static>>;

/// How times are written.
pub struct Format {
    /// Each is tried in turn.
    forms: Vec<Items>,
    pattern: Option<String>,
}

impl Format {
    /// A date, which a time and then an offset may follow.
    pub fn iso() -> Result<Self> {
        let mut forms = Vec::new();
        for (date, times) in [("%Y-%m-%d", ["%H:%M:%S%.f", "%H:%M", "%H"]), ("%Y%m%d", ["%H%M%S%.f", "%H%M", "%H"])] {
            forms.push(items(date)?);
            for (time, separator) in times.into_iter().flat_map(|time| [(time, 'T'), (time, ' ')]) {
                forms.push(items(&format!("{date}{separator}{time}"))?);
                forms.push(items(&format!("{date}{separator}{time}%z"))?);
            }
        }
        forms.extend([items("%Y-%m-%d %H:%M:%S%.f UTC")?, items("%Y-%m")?]);
        Ok(Self { forms, pattern: None })
    }

    /// With the directives of `strptime`.
    pub fn of_pattern(pattern: &str) -> Result<Self> {
        // These are how Python and R write fractions of a second.
        let form = items(&pattern.replace(".%f", "%.f").replace("%OS", "%S%.f"))?;
        Ok(Self { forms: vec![form], pattern: Some(pattern.into()) })
    }

    /// NaN for a gap. `likely` is the form that the cell before had: no text has two meanings, so it only saves time.
    fn seconds_of(&self, cell: Cell, likely: &mut usize, scratch: &mut String) -> Result<f64> {
        let cell = match cell {
            _ if cell.is_gap() => return Ok(f64::NAN),
            Cell::Double(number) | Cell::Float(number) => convert::whole(number).map_or(cell, Cell::Int),
            _ => cell,
        };
        let text = cell.text_in(scratch).unwrap_or_default().trim();
        let is_candidate = self.pattern.is_some() || starts_as_iso(text);
        let mut forms = std::iter::once(*likely).chain(0..self.forms.len()).filter(|_| is_candidate);
        let found = forms.find_map(|form| Some((form, read(text, &self.forms[form])?)));
        let (form, seconds) = found.ok_or_else(|| match &self.pattern {
            Some(pattern) => cell.misfit(&format!("a time of the pattern {pattern:?}")),
            None => cell
                .misfit("a time in ISO 8601, such as 2024-02-29 or 2024-02-29T23:30:00+01:00")
                .with_help("give its pattern: `parseTime(F, \"%d/%m/%Y %H:%M\")`"),
        })?;
        *likely = form;
        Ok(seconds)
    }

    pub fn seconds(&self, cell: Cell) -> Result<f64> {
        self.seconds_of(cell, &mut 0, &mut String::new())
    }

    /// The seconds of each cell.
    pub fn parse(&self, pool: &Pool, frame: &Frame) -> Result<Matrix> {
        convert::each_as_number(pool, frame, || {
            let (mut likely, mut scratch) = (0, String::new());
            move |cell: Cell| self.seconds_of(cell, &mut likely, &mut scratch)
        })
    }
}

/// The directives would also take fewer digits, and read `01-02-03` as a day of the year 1.
fn starts_as_iso(text: &str) -> bool {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    matches!((digits, text.as_bytes().get(digits)), (4, Some(b'-')) | (8 | 12 | 14, _))
}

fn items(pattern: &str) -> Result<Items> {
    let refusal = |help| error!(Value, "{pattern:?} is no pattern of times").with_help(help);
    let directives = "the usual directives are %Y, %y, %m, %b, %d, %H, %I, %p, %M, %S and %z";
    let checked = |item| match item {
        // This one also takes `Z` and whole hours.
        Item::Fixed(Fixed::TimezoneOffset) => Ok(StrftimeItems::new("%#z").next().unwrap_or(item)),
        Item::Fixed(Fixed::TimezoneName) => {
            Err(refusal("a zone's name does not tell its offset: %z reads `+01:00`, and `UTC` may stand as it is"))
        }
        Item::Numeric(Numeric::Nanosecond, _) => Err(refusal("a fraction of a second follows a point: `%S.%f`")),
        _ => Ok(item),
    };
    StrftimeItems::new(pattern).parse_to_owned().map_err(|_| refusal(directives))?.into_iter().map(checked).collect()
}

/// What the form leaves out is as at the start of 1970.
fn read(text: &str, form: &Items) -> Option<f64> {
    let mut parsed = Parsed::new();
    parse_and_remainder(&mut parsed, text, form.iter()).ok().filter(|rest| rest.is_empty())?;
    if let Some(seconds) = parsed.timestamp() {
        return Some(seconds as f64 + f64::from(parsed.nanosecond().unwrap_or(0)) / 1e9);
    }
    // `%Y` would also take two digits, as a year of the first century.
    if parsed.year().is_some_and(|year| (0..1000).contains(&year) && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    // POSIX starts the years of `%y` at 1969, and chrono at 1970.
    if parsed.year().is_none() && parsed.year_mod_100() == Some(69) {
        _ = parsed.set_year_div_100(19);
    }
    // A field that the text has set keeps its value, since setting it again fails.
    if parsed.year().or(parsed.year_mod_100()).or(parsed.isoyear()).or(parsed.isoyear_mod_100()).is_none() {
        _ = parsed.set_year(1970);
    }
    if parsed.ordinal().or(parsed.isoweek()).or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_none() {
        _ = (parsed.set_month(1), parsed.set_day(1));
    }
    _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0));
    let time = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?).and_utc();
    let offset = FixedOffset::east_opt(parsed.offset().unwrap_or(0))?;
    let seconds = time.timestamp() - i64::from(offset.local_minus_utc());
    Some(seconds as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9)
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    /// Monday is 1.
    Weekday,
}

impl Part {
    /// In UTC. NaN stays NaN.
    pub fn of(self, seconds: f64) -> Result<f64> {
        if seconds.is_nan() {
            return Ok(seconds);
        }
        let time =
            DateTime::from_timestamp(seconds.floor() as i64, 0).map(|time| time.naive_utc()).ok_or_else(|| {
                Cell::Double(seconds).misfit("in the range of dates").with_help("times are in seconds since 1970")
            })?;
        Ok(match self {
            Self::Year => time.year().into(),
            Self::Month => time.month().into(),
            Self::Day => time.day().into(),
            Self::Hour => time.hour().into(),
            Self::Minute => time.minute().into(),
            Self::Second => time.second().into(),
            Self::Weekday => time.weekday().number_from_monday().into(),
        })
    }

    pub fn of_each(self, pool: &Pool, times: &Dense) -> Result<Dense> {
        let (mut parts, seconds) = (pool.uncleared(times.shape().cells())?, times.cells());
        each_run(&mut parts, 1, parallel::rows_per_task(1), |top, out| {
            out.iter_mut().zip(&seconds[top..]).try_for_each(|(out, &time)| self.of(time).map(|part| *out = part))
        })?;
        Ok(Dense::new(times.shape(), parts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAP_DAY: f64 = 1_709_164_800.0;

    #[test]
    fn the_forms_of_iso_8601_are_read_in_utc() {
        let seconds = |text| Format::iso().unwrap().seconds(Cell::Text(text));
        let cases = [
            ("2024-02-29", 0.0),
            ("20240229", 0.0),
            ("2024-02", -28.0 * 86400.0),
            (" 2024-02-29 13:30 ", 48600.0),
            ("2024-02-29T00:00:01.25Z", 1.25),
            ("2024-02-29T01:30:00+02:00", -1800.0),
            ("2024-02-29 00:00:00 -0130", 5400.0),
            ("2024-02-29 12:00:00 UTC", 43200.0),
            ("2024-02-29T12+01", 39600.0),
            ("20240229T010203Z", 3723.0),
        ];
        for (text, later) in cases {
            assert_eq!(seconds(text), Ok(LEAP_DAY + later), "{text}");
        }
        for text in [
            "2023-02-29",
            "01-02-03",
            "2024-02-29T25:00",
            "2024-02-29T10:00+25:00",
            "2024-02-29 noon",
            "1709164800",
            "2024",
            "é",
        ] {
            assert!(seconds(text).is_err(), "{text}");
        }
        assert!(seconds("").unwrap().is_nan());
    }

    #[test]
    fn a_pattern_may_leave_fields_out() {
        let seconds = |text, pattern| Format::of_pattern(pattern)?.seconds(Cell::Text(text));
        assert_eq!(seconds("29 Feb 24, 1:05 PM", "%d %b %y, %I:%M %p"), Ok(LEAP_DAY + 47100.0));
        assert_eq!(seconds("2024/060", "%Y/%j"), Ok(LEAP_DAY));
        assert_eq!(seconds("00:01:02.5", "%H:%M:%S.%f"), Ok(62.5));
        assert_eq!(seconds("1709164800", "%s"), Ok(LEAP_DAY));
        assert!(seconds("1 EST", "%H %Z").is_err() && seconds("1", "%Q").is_err());
    }

    #[test]
    fn parts_before_1970_round_down() {
        use Part::*;
        let parts = [Year, Month, Day, Hour, Minute, Second, Weekday].map(|part| part.of(-0.5).unwrap());
        assert_eq!(parts, [1969.0, 12.0, 31.0, 23.0, 59.0, 59.0, 3.0]);
        assert!(Day.of(f64::NAN).unwrap().is_nan() && Day.of(1.7e18).is_err());
    }
}
