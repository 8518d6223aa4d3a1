//! A moment, as the user reads it on a clock.

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub fn clock(moment: Timestamp) -> String {
    let far = moment.duration_since(Timestamp::now()).as_hours().abs() >= 12;
    moment
        .to_zoned_datetime(TimeZone::system())
        .strftime(if far { "%F %H:%M" } else { "%H:%M:%S" })
        .to_string()
}

/// How long ago that was, in its largest unit.
pub fn age(moment: Timestamp) -> String {
    match Timestamp::now().duration_since(moment).as_mins() {
        ..1 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m"),
        minutes @ 60..1440 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}
