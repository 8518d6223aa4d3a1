//! Classifies a failure from its message. It is applied only to failures, never to an accepted answer.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::reset;
use crate::engine::attempt::{Fault, FaultKind};
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::support::text;
use crate::workers::job::End;

/// Longer output is an answer, which may quote anything, and not a provider's notice.
pub const NOTICE_BYTES: usize = 600;
/// How much of a failed process's output may say why it failed.
const LAST_LINES: usize = 12;

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("a fixed pattern")
}

static FAULT_PATTERNS: LazyLock<[(FaultKind, Regex); 5]> = LazyLock::new(|| {
    let login = [
        r"\b(status|error|http|code)\W{1,3}401\b|\b401\W{1,3}unauthori[sz]ed|not (logged|signed) in|please (run /login|log ?in)",
        r"(invalid|incorrect|missing|expired)[ _-](x-)?api[ _-]key|api key (is missing|not valid)|failed to authenticate",
        r"authentication[ _](failed|required|error)|unauthenticated|must specify the \w+_API_KEY|set an auth method",
        r"(oauth|access|refresh) token (has |was )?(expired|(been )?revoked)|log out and sign in again",
        r"ineligible ?tier|no longer (supported|available) for .*(individual|consumer|tier)",
    ];
    let billing = [
        r"credit balance is too low|out of (\w+ )?credits|spend(ing)? (cap|limit)|insufficient[ _](quota|credits?|balance|funds)",
        r"billing[ _](error|hard[ _]limit|not[ _]active)|billing (account )?(is|has been) (disabled|closed|not enabled)",
        r"no payment method|credits (are |have been )?(depleted|exhausted)|subscription (has expired|is inactive)",
        r"\b(status|error|http|code)\W{1,3}402\b|payment (required|is (overdue|past due))|requires (billing|more credits)",
        r"(your|this) (organi[sz]ation|account) (is|has been) (disabled|suspended|deactivated|not active)|no credits (left|remaining)",
        r"quota exceeded\. check your plan|to use codex with your chatgpt plan|has disabled .{0,20}subscription",
        // Google has the same sentence for a limit that resets.
        r"billing details\..{0,80}platform\.openai\.com",
    ];
    let overload = [
        r#"(^|[:\d] |"|(is|are|currently|temporarily) )overloaded(\b|_error)|service (is )?(currently |temporarily )?unavailable"#,
        r"\b(status|error|http|code)\W{1,3}(50[234]|529)\b|bad gateway",
        r"experiencing (high|heavy) (demand|load|traffic)|(model|service|servers?) (is|are) (too )?(busy|(at|over) capacity)|no capacity available",
        // A 500 only as a vendor's client words it, since tests and servers of the project's own mention them too.
        r"^\W*(api error|(error\W{1,3})?unexpected status)\W{1,3}500\b|^\W*(error\W{1,3})?api_error\b",
        r#"^\W*((api )?error\W{1,3}(500\W{1,3})?)?internal server error\W*$|"type": ?"api_error"|^(\w+\.)*InternalServerError: "#,
    ];
    let limit = [
        r"usage[ _]limit|rate[ _]limit(ed| exceeded| reached|_e)|(hit|reached) your .{0,20}limit|too many requests",
        r"\b(status|error|http|code)\W{1,3}429\b|quota (is |has been )?(exceeded|exhausted|reached)|out of (extra )?usage",
        r"(hour|session|daily|weekly|monthly) limit (reached|exceeded)|exceeded your .{0,20}(quota|allowance)",
        r"exhausted your|resource[ _]exhausted|\b(limit|quota|allowance)\b.{0,40}\b(resets|will (reset|refresh|renew))\b.{0,20}(\d|\b(minutes?|hours?|days?|weeks?|tomorrow|midnight|noon)\b)",
    ];
    let model = r"(^|error: )model: \S+|model[ _]?not[ _]?found|(unknown|invalid|unsupported) model|model \S+ (does not exist|is not (supported|found)|not found)|models/\S+ is not found|issue with the selected model";
    [
        (FaultKind::Billing, pattern(&billing.join("|"))),
        (FaultKind::NoLogin, pattern(&login.join("|"))),
        (FaultKind::UsageLimit, pattern(&limit.join("|"))),
        (FaultKind::Overloaded, pattern(&overload.join("|"))),
        (FaultKind::UnknownModel, pattern(model)),
    ]
});

/// Classifies by the HTTP status, or else by the wording. Anything unrecognised is a crash.
pub fn fault(whole: &str, status: Option<u64>) -> Fault {
    if let Some(stop) = hook_stop(whole) {
        return stop;
    }
    let message = text::clip(whole, NOTICE_BYTES);
    let kind_from_text =
        FAULT_PATTERNS.iter().find(|(_, regex)| regex.is_match(&message)).map(|(kind, _)| *kind);
    let kind = match status {
        // A cap on spending that says when it lifts needs nothing from the user.
        _ if kind_from_text == Some(FaultKind::Billing) && reset::wording(whole).is_some() => {
            FaultKind::UsageLimit
        }
        // Vendors send these under any status, that of a usage limit included.
        _ if kind_from_text == Some(FaultKind::Billing) => FaultKind::Billing,
        Some(402) => FaultKind::Billing,
        Some(502..=504 | 529) => FaultKind::Overloaded,
        Some(401) => FaultKind::NoLogin,
        Some(404) => FaultKind::UnknownModel,
        Some(429) if kind_from_text != Some(FaultKind::Overloaded) => FaultKind::UsageLimit,
        _ => kind_from_text.unwrap_or(FaultKind::Crash),
    };
    with_reset_from(whole, Fault::new(kind, message))
}

/// Like `fault`, for what a CLI itself gives as the error that ended its turn. There a 500 is the vendor's.
pub fn stated_fault(message: &str, status: Option<u64>) -> Fault {
    static SERVER_ERROR: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\b(status|error|http|code)\W{1,3}500\b|internal[ _]server[ _]error|\b(api|server)_error\b|server had an error",
        )
    });
    static ASSERTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(assert|expected\b)"));
    let fault = fault(message, status);
    let is_a_500 = status.map_or_else(|| SERVER_ERROR.is_match(&fault.message), |status| status == 500);
    if fault.kind == FaultKind::Crash && is_a_500 && !ASSERTION.is_match(&fault.message) {
        Fault { kind: FaultKind::Overloaded, ..fault }
    } else {
        fault
    }
}

/// Adds what `output` says of the reset, if the fault's own message was cut off before that.
fn with_reset_from(output: &str, mut fault: Fault) -> Fault {
    if fault.kind.is_waited_out()
        && reset::wording(&fault.message).is_none()
        && let Some(wording) = reset::wording(output)
    {
        fault.message += &format!(" ({})", text::one_line(wording));
    }
    fault
}

/// The fault, if `output` is a CLI's notice that one of the user's hooks stopped it. The notice may repeat the prompt.
pub fn hook_stop(output: &str) -> Option<Fault> {
    static NOTICE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^([✗✕] \**)?((\w+:? )?operation (blocked|stopped) by hook|UserPromptSubmit blocked|agent execution (blocked|stopped):)",
        )
    });
    let output = output.trim_start();
    let notice = output[..output.floor_char_boundary(NOTICE_BYTES)].split("Original prompt:").next()?;
    NOTICE.is_match(notice).then(|| Fault::new(FaultKind::Hook, text::one_line(notice.trim_end())))
}

/// Classifies a failed process from the last lines that it printed.
pub fn from_final_output(end: &End, output: &str) -> Fault {
    static STACK_FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s+(at |file ")"#));
    static BUG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(name|key|index|attribute|type|reference|range|syntax|import|modulenotfound)error\b|segmentation fault|out of memory|panicked at|^panic: ",
        )
    });
    static TEST_REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\W*(E +)?(AssertionError|FAILED (\(|\S+::)|FAIL\b|not ok \d|test result: |Tests: |\d+ (failed|failing)\b)")
            .expect("a fixed pattern")
    });
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    // A program that died of a bug or a signal may have named a limit before, in its source or in a warning. So
    // may a test that it ran.
    let telling = if matches!(end, End::Signalled { .. }) { 0 } else { LAST_LINES };
    let last = lines
        .iter()
        .rev()
        .take(telling)
        .take_while(|line| !BUG.is_match(line) && !TEST_REPORT.is_match(line));
    let mut faults = last.filter(|line| !STACK_FRAME.is_match(line)).map(|line| fault(line, None));
    match faults.find(|fault| fault.kind != FaultKind::Crash) {
        Some(fault) => with_reset_from(&lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"), fault),
        None => {
            let last = text::clip(&lines[lines.len().saturating_sub(3)..].join(" "), NOTICE_BYTES);
            Fault::new(
                FaultKind::Crash,
                if last.is_empty() { end.to_string() } else { format!("{end}: {last}") },
            )
        }
    }
}

/// Some CLIs print their vendor's refusal in place of an answer, and exit 0.
pub fn refusal_in_reply(reply: &str, stderr: &str) -> Option<Fault> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\W*(api )?error\b"));
    let notice = if reply.trim().is_empty() { stderr } else { reply };
    let is_an_error = ERROR.is_match(notice);
    if notice.len() > NOTICE_BYTES || (notice.contains('{') && !is_an_error) {
        return None;
    }
    let fault = fault(notice, None);
    match fault.kind {
        FaultKind::UsageLimit | FaultKind::Billing | FaultKind::Hook => Some(fault),
        // A short answer about code can call a function overloaded.
        FaultKind::Overloaded if is_an_error => Some(fault),
        _ => None,
    }
}

pub fn result_too_large() -> String {
    format!("the result is over the limit of {} MiB", RESULT_BYTES / MIB)
}
