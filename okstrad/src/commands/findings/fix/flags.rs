//! The params of `okstra fix`.

use crate::commands::findings::list::WhichList;
use crate::operation::registry::params;

params! {
    /// Prepare the fix for some findings, test it, show it, and apply it to your working files if you agree
    #[command(after_help = "Proven edits that still apply cost no agent call. Otherwise the first worker writes the fix, and one of
another vendor checks it. It commits nothing.

It exits 3 if the fix is ready and not applied, and 4 if no fix held up.")]
    pub struct FixFindings {
        /// Their numbers, as `okstra findings` lists them
        #[arg(required = true, value_name = "N")]
        pub findings: Vec<String>,
        /// Apply it without asking
        #[arg(long)]
        pub apply: bool,
        /// Apply the fix that this run prepared and showed, or nothing
        #[arg(long, value_name = "RUN")]
        pub prepared: Option<String>,
        /// Only add the failing test
        #[arg(long)]
        pub test_only: bool,
        /// Only print a brief for your own agent
        #[arg(long)]
        pub prompt: bool,
        /// Have an agent write it, although there are proven edits or an earlier fix
        #[arg(long)]
        pub rewrite: bool,
        /// Do not run the `check` of project.json
        #[arg(long)]
        pub no_check: bool,
        /// Who writes and who checks, such as claude,codex. Default: as for a review
        #[arg(long, value_name = "PROVIDER[:MODEL],...", value_delimiter = ',')]
        pub workers: Vec<String>,
        /// Allow the project's check, worktree.setup and sandbox settings
        #[arg(long)]
        pub approve_setup: bool,
        /// Run a model's code as you, unconfined
        #[arg(long)]
        pub no_sandbox: bool,
        /// Stop waiting after this long, with exit code 5. The same command picks it up again
        #[arg(long, value_name = "SECONDS")]
        pub timeout: Option<f64>,
        #[command(flatten)]
        #[serde(flatten)]
        pub list: WhichList,
    }
}
