//! Answers an agent that asks before it uses a tool. An agent need not ask, so the sandbox is what confines it. Refusing
//! keeps one that does ask from the network and from its own login, which the sandbox must leave open.

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest, SelectedPermissionOutcome,
    ToolKind,
};

/// Whether the call only reads, and only in `folders`, the first of which is the working directory. `announced` is the
/// kind that the agent gave the call earlier.
pub fn only_reads(
    request: &RequestPermissionRequest,
    announced: Option<ToolKind>,
    folders: &[PathBuf],
) -> bool {
    let call = &request.tool_call.fields;
    let kind = call.kind.filter(|kind| *kind != ToolKind::Other).or(announced);
    let is_inside = |path: &Path| {
        let real = folders.first().and_then(|folder| folder.join(path).canonicalize().ok());
        real.is_some_and(|real| folders.iter().any(|folder| real.starts_with(folder)))
    };
    matches!(kind, Some(ToolKind::Read | ToolKind::Search | ToolKind::Think))
        && call.locations.iter().flatten().all(|location| is_inside(&location.path))
}

/// For this call alone, where the agent offers that.
pub fn outcome(request: &RequestPermissionRequest, is_allowed: bool) -> RequestPermissionOutcome {
    let preferred = if is_allowed {
        [PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways]
    } else {
        [PermissionOptionKind::RejectOnce, PermissionOptionKind::RejectAlways]
    };
    let chosen = preferred.iter().find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
    chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    })
}
