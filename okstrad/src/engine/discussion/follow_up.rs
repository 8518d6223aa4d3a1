//! The tasks that follow a revision: their briefs, their links, and what a newer revision means for them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;

use super::RefusalKind::{Invalid, NotNow, Unknown};
use super::revision::{Impact, Numbered, Revision};
use super::rules::Effect;
use super::wording::section;
use super::*;
use crate::engine::task::TaskKey;

const SEE_LINKS: &str = "See `okstra discussion links KEY`.";

keywords! {
    /// What a linked task needs next.
    pub enum LinkStep {
        AdoptOrKeep = "adopt-or-keep",
        CompleteAmendment = "complete-amendment",
        ApprovePlan = "approve-plan",
        Plan = "plan",
        Build = "build",
    }
}

keywords! {
    pub enum EndKind {
        ExpectedBehaviour = "EB",
        PreservedBehaviour = "PB",
        ExpectedOutcome = "EO",
    }
}

keywords! {
    pub enum LinkState {
        /// It follows the newest revision.
        Current = "current",
        /// There is a newer revision, which changes nothing for it.
        Unaffected = "unaffected",
        /// A newer revision touches it, and the user has not chosen.
        Affected = "affected",
        Kept = "kept",
        AmendmentPending = "amendment-pending",
    }
}

recorded! {
    pub struct Target {
        pub root: PathBuf,
        #[schemars(with = "BTreeMap<String, String>")]
        pub key: TaskKey,
    }

    pub struct EndState {
        pub kind: EndKind,
        /// How to observe it, if that differs from what the revision says.
        pub observe: Option<String>,
    }

    /// A task's brief, and the revision that it was written from.
    pub struct Binding {
        pub revision: EntryId,
        pub end_states: BTreeMap<EntryId, EndState>,
        pub brief: String,
    }

    /// How many plans a task has, and the digest of the approved one.
    #[derive(Default)]
    pub struct PlanState {
        pub plans: usize,
        pub approval: Option<String>,
    }

    pub struct Amendment {
        pub binding: Binding,
        /// The plan that has to be amended.
        pub outdated: PlanState,
    }
}

impl Target {
    /// Whether both are the same task. Compares the project's root, because its id can be changed.
    pub fn is(&self, other: &Self) -> bool {
        (&self.root, &self.key.group, &self.key.id) == (&other.root, &other.key.group, &other.key.id)
    }
}

impl Amendment {
    /// Whether a plan other than the outdated one has been made since, and approved.
    pub fn is_satisfied_by(&self, plan: &PlanState) -> bool {
        plan.plans > self.outdated.plans && plan.approval.is_some() && plan.approval != self.outdated.approval
    }
}

/// Parses `N-0001=EB[:how to observe]`.
pub fn read_end_state(text: &str) -> Result<(EntryId, EndState), String> {
    let (id, rest) = text.split_once('=').ok_or("it has no `=`")?;
    let (kind, how) = rest.split_once(':').unwrap_or((rest, ""));
    let observe = Some(how.trim().to_owned()).filter(|how| !how.is_empty());
    Ok((EntryId::parse_lenient(prefix::REQUIREMENT, id), EndState { kind: kind.parse()?, observe }))
}

#[derive(Clone, Debug)]
pub struct FollowUp {
    pub target: Target,
    pub revision: EntryId,
    pub plan: PlanState,
    /// The discussion's task key, which the brief names.
    pub source: String,
    pub end_states: BTreeMap<EntryId, EndState>,
    pub change: LinkChange,
}

#[derive(Clone, Debug)]
pub enum LinkChange {
    Link { label: String },
    Apply(RevisionChoice),
    CompleteAmendment,
}

#[derive(Clone, Debug)]
pub struct Link<'a> {
    pub target: &'a Target,
    pub label: &'a str,
    pub binding: &'a Binding,
    pub bound_at: Timestamp,
    /// How many of the task's plans were made before this brief.
    pub plans: usize,
    /// The revision that the user chose not to adopt.
    pub kept: Option<&'a EntryId>,
    pub pending: Option<&'a Amendment>,
    /// The entry that last changed it.
    pub latest: &'a EntryId,
}

impl Discussion {
    pub fn links(&self) -> Vec<Link<'_>> {
        let mut links: Vec<Link> = Vec::new();
        for entry in &self.entries {
            let (target, kept, pending) = match &entry.body {
                Body::Linked { target, label, binding, plans } => {
                    let (bound_at, plans, latest) = (entry.at, *plans, &entry.id);
                    let link =
                        Link { target, label, binding, bound_at, plans, kept: None, pending: None, latest };
                    match links.iter_mut().find(|earlier| earlier.target.is(target)) {
                        Some(earlier) => *earlier = link,
                        None => links.push(link),
                    }
                    continue;
                }
                Body::Kept { target, revision } => (target, Some(revision), None),
                Body::AmendmentOpened { target, amendment } => (target, None, Some(amendment)),
                _ => continue,
            };
            for link in links.iter_mut().filter(|link| link.target.is(target)) {
                (link.kept, link.pending, link.latest) = (kept, pending, &entry.id);
            }
        }
        links
    }

    pub fn link_of(&self, target: &Target) -> Option<Link<'_>> {
        self.links().into_iter().find(|link| link.target.is(target))
    }

    /// Whether this text is a brief that was at any time written for the task.
    pub fn wrote_brief(&self, wanted: &Target, brief: &str) -> bool {
        self.entries.iter().any(|entry| {
            matches!(&entry.body, Body::Linked { target, binding, .. }
                if target.is(wanted) && binding.brief.trim() == brief.trim())
        })
    }

    /// What the newest revision changes for a linked task.
    pub fn impact_on(&self, link: &Link) -> Option<Impact> {
        let (_, newest) = self.newest_revision()?;
        Some(Impact::between(self.revision(&link.binding.revision).ok()?, newest, Some(link.label)))
    }

    pub fn step_for(&self, link: &Link, plan: &PlanState) -> LinkStep {
        match link.pending {
            Some(amendment) if amendment.is_satisfied_by(plan) => LinkStep::CompleteAmendment,
            Some(_) if plan.approval.is_none() => LinkStep::ApprovePlan,
            Some(_) => LinkStep::Plan,
            None if self.state_of(link) == LinkState::Affected => LinkStep::AdoptOrKeep,
            // Its latest plan was made for an earlier brief.
            None if plan.approval.is_none() && plan.plans > 0 && plan.plans == link.plans => LinkStep::Plan,
            None => LinkStep::Build,
        }
    }

    pub fn state_of(&self, link: &Link) -> LinkState {
        let newest = self.newest_revision().map(|(entry, _)| &entry.id);
        if link.pending.is_some() {
            LinkState::AmendmentPending
        } else if newest == Some(&link.binding.revision) {
            LinkState::Current
        } else if newest == link.kept {
            LinkState::Kept
        } else if self.impact_on(link).is_some_and(|impact| impact.touched) {
            LinkState::Affected
        } else {
            LinkState::Unaffected
        }
    }

    pub(super) fn follow_up(&self, command: FollowUp) -> Result<Effect, Refusal> {
        let key = &command.target.key;
        match (&command.change, self.link_of(&command.target)) {
            (LinkChange::Link { label }, earlier) => self.link(&command, label, earlier),
            (_, None) => Err(Unknown.because(format!("{key} is not linked to this discussion"), SEE_LINKS)),
            (LinkChange::Apply(choice), Some(link)) => self.adopt_or_keep(&command, *choice, &link),
            (LinkChange::CompleteAmendment, Some(link)) => match link.pending {
                Some(amendment) if amendment.binding.revision != command.revision => {
                    let pending = &amendment.binding.revision;
                    Err(NotNow.because(format!("the pending amendment of {key} is for {pending}"), SEE_LINKS))
                }
                Some(amendment) if amendment.is_satisfied_by(&command.plan) => {
                    Ok(command.relink(link.label, amendment.binding.clone()))
                }
                Some(_) => Err(NotNow.because(
                    format!(
                        "no amended plan of {key} has been approved since it adopted {}",
                        command.revision
                    ),
                    "`okstra discussion links KEY` shows the next command.",
                )),
                None if link.binding.revision == command.revision => {
                    Ok(Effect::AlreadyStored(link.latest.clone()))
                }
                None => Err(NotNow.because(format!("{key} has no pending amendment"), SEE_LINKS)),
            },
        }
    }

    fn link(&self, command: &FollowUp, label: &str, earlier: Option<Link>) -> Result<Effect, Refusal> {
        let revision = self.revision(&command.revision)?;
        let binding = command.bind(revision, label, command.end_states.clone())?;
        let applicable = revision.content.requirements_for(Some(label));
        if applicable.is_empty() {
            return Err(Invalid.because(
                format!("no requirement of {} applies to `{label}`", command.revision),
                format!(
                    "`okstra discussion revision-show KEY --revision {}` lists the labels.",
                    command.revision
                ),
            ));
        }
        let fault = |item: &Numbered<Requirement>| match binding.end_states.get(&item.id) {
            None => Some(format!("{} has no end state", item.id)),
            Some(end) if end.observe.is_none() && item.value.observe.is_none() => {
                Some(format!("{} has no way to observe it", item.id))
            }
            Some(_) => None,
        };
        let faults: Vec<_> = applicable.iter().filter_map(fault).collect();
        if !faults.is_empty() {
            return Err(Invalid.because(
                format!("the brief cannot be written:\n  {}", faults.join("\n  ")),
                "Give each as --end-state 'N-0001=EB:how to observe it', with EB, PB or EO.",
            ));
        }
        let key = &command.target.key;
        match earlier {
            Some(link) if link.label == label && *link.binding == binding => {
                Ok(Effect::AlreadyStored(link.latest.clone()))
            }
            Some(link) if link.label != label || link.binding.revision != binding.revision => Err(NotNow
                .because(
                    format!("{key} already follows {} as `{}`", link.binding.revision, link.label),
                    "`okstra discussion apply` moves it to the newest revision.",
                )),
            Some(link) if command.plan.approval.is_some() || link.pending.is_some() => Err(NotNow.because(
                format!("the brief of {key} cannot be changed, because a plan was approved for it"),
                "Reopen the discussion, and have the task adopt the new revision.",
            )),
            _ => Ok(command.relink(label, binding)),
        }
    }

    fn adopt_or_keep(
        &self,
        command: &FollowUp,
        choice: RevisionChoice,
        link: &Link,
    ) -> Result<Effect, Refusal> {
        let (revision, id) = (self.require_newest(&command.revision)?, &command.revision);
        let (target, stored) = (command.target.clone(), Effect::AlreadyStored(link.latest.clone()));
        let latest_binding = link.pending.map_or(link.binding, |amendment| &amendment.binding);
        let mut end_states = latest_binding.end_states.clone();
        end_states.extend(command.end_states.clone());
        match choice {
            RevisionChoice::Keep if link.kept == Some(id) => Ok(stored),
            RevisionChoice::Adopt
                if latest_binding.revision == *id && latest_binding.end_states == end_states =>
            {
                Ok(stored)
            }
            _ if link.binding.revision == *id => {
                Err(NotNow.because(format!("{} already follows {id}", target.key), SEE_LINKS))
            }
            RevisionChoice::Keep => {
                Ok(Effect::add_one(Author::User, Body::Kept { target, revision: id.clone() }))
            }
            RevisionChoice::Adopt => {
                let applicable = revision.content.requirements_for(Some(link.label));
                end_states.retain(|id, _| {
                    command.end_states.contains_key(id) || applicable.iter().any(|item| item.id == *id)
                });
                for item in applicable {
                    end_states
                        .entry(item.id)
                        .or_insert(EndState { kind: EndKind::ExpectedBehaviour, observe: None });
                }
                let binding = command.bind(revision, link.label, end_states)?;
                // An unaffected plan needs no amendment, and its link would wait forever for one.
                let is_affected = self.impact_on(link).is_some_and(|impact| impact.touched);
                if command.plan.approval.is_none() || !(is_affected || link.pending.is_some()) {
                    return Ok(command.relink(link.label, binding));
                }
                let amendment = Amendment { binding, outdated: command.plan.clone() };
                Ok(Effect::add_one(Author::User, Body::AmendmentOpened { target, amendment }))
            }
        }
    }
}

impl FollowUp {
    fn relink(&self, label: &str, binding: Binding) -> Effect {
        let (target, plans) = (self.target.clone(), self.plan.plans);
        Effect::add_one(Author::User, Body::Linked { target, label: label.into(), binding, plans })
    }

    fn bind(
        &self,
        revision: &Revision,
        label: &str,
        end_states: BTreeMap<EntryId, EndState>,
    ) -> Result<Binding, Refusal> {
        let (content, id) = (&revision.content, &self.revision);
        let applicable = content.requirements_for(Some(label));
        if let Some(unknown_id) = end_states.keys().find(|id| applicable.iter().all(|item| item.id != **id)) {
            return Err(Invalid.because(
                format!("{unknown_id} is not a requirement of {id} that applies to `{label}`"),
                "Leave its --end-state out.",
            ));
        }
        let of_kind = |kind| {
            let line = |item: &Numbered<Requirement>| {
                let end = end_states.get(&item.id).filter(|end| end.kind == kind)?;
                let how = end.observe.as_deref().or(item.value.observe.as_deref());
                let how = how.unwrap_or("not stated, so the plan must say how");
                Some(format!("{}: {}\nObserve: {how}", item.id, item.value.text))
            };
            applicable.iter().filter_map(line).collect::<Vec<_>>()
        };
        let disputes =
            content.disagreements.iter().map(|item| format!("{}: {}", item.id, item.value.summary));
        let brief = [
            format!("# {} ({label})\n\n", content.subject),
            format!(
                "It follows revision {id} of the discussion {}, digest {}.\n",
                self.source, revision.digest
            ),
            section("Direction", [revision.direction.clone()]),
            section("Expected behaviour (EB)", of_kind(EndKind::ExpectedBehaviour)),
            section("Preserved behaviour (PB)", of_kind(EndKind::PreservedBehaviour)),
            section("Expected outcome (EO)", of_kind(EndKind::ExpectedOutcome)),
            content.common_sections(),
            section("Accepted risk", [revision.risk.clone()]),
            section("Still disputed", disputes),
        ];
        Ok(Binding { revision: id.clone(), end_states, brief: super::wording::as_markdown(&brief.concat()) })
    }
}
