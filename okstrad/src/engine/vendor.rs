//! Whose model a worker runs. Two CLIs that serve one maker's models share its blind spots.

use super::attempt::Invocation;
use super::run::Seat;

/// Each maker, with the words that name its models.
const MAKERS: &[(&str, &[&str])] = &[
    ("anthropic", &["claude", "opus", "sonnet", "haiku", "fable"]),
    ("openai", &["gpt", "codex", "o1", "o3", "o4"]),
    ("google", &["gemini", "gemma"]),
    ("alibaba", &["qwen", "qwq"]),
    ("cursor", &["composer"]),
    ("deepseek", &["deepseek"]),
    ("meta", &["llama"]),
    ("minimax", &["minimax"]),
    ("mistral", &["mistral", "codestral", "devstral", "magistral"]),
    ("moonshotai", &["kimi"]),
    ("xai", &["grok"]),
    ("zai", &["glm"]),
];

/// What comes before a `/` is ignored, since it may name a reseller.
pub fn maker_of(model: &str) -> Option<&'static str> {
    let name = model.rsplit('/').next()?.to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).find_map(|word| {
        let without_version = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let found =
            MAKERS.iter().find(|(_, words)| words.contains(&word) || words.contains(&without_version));
        found.map(|(maker, _)| *maker)
    })
}

/// The seat's vendor. If only its provider's name is known, the served model may identify it.
pub fn of<'a>(seat: &'a Seat, invocations: &[Invocation]) -> &'a str {
    let own = invocations.iter().filter(|invocation| invocation.worker == seat.id);
    let mut served = own.flat_map(|invocation| &invocation.attempts).filter_map(|attempt| attempt.ending());
    let maker = served.find_map(|ending| maker_of(ending.served_model.as_deref()?));
    maker.filter(|_| seat.vendor.eq_ignore_ascii_case(&seat.provider)).unwrap_or(&seat.vendor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_its_makers_whoever_serves_it() {
        for (model, maker) in [
            ("github-copilot/claude-sonnet-4.5", Some("anthropic")),
            ("us.anthropic.claude-opus-5-6-v1:0", Some("anthropic")),
            ("openrouter/openai/o3-mini", Some("openai")),
            ("Qwen3-Coder", Some("alibaba")),
            ("deepseek-r1-distill-qwen", Some("deepseek")),
            ("auto", None),
        ] {
            assert_eq!(maker_of(model), maker, "{model}");
        }
    }
}
