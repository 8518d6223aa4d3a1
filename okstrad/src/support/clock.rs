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
