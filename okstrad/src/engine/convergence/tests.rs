use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::evidence::{Citation, Evidence, Status};
use crate::engine::results::Verdict::{Refuted, Survives, SurvivesWithCaveat, Unverifiable};
use crate::engine::results::{Analysis, CastVote, Claim, Severity, Verdict};

#[derive(Clone, Copy, Debug)]
enum Cites {
    Nothing,
    Sound,
    Broken,
}
use Cites::{Broken, Nothing, Sound};

fn evidence(cites: Cites, line: usize) -> Vec<Evidence> {
    let cite = |status| {
        vec![Evidence::File(Citation { path: "a.py".into(), line: Some(line), status, ..Default::default() })]
    };
    match cites {
        Nothing => Vec::new(),
        Sound => cite(Status::Verified),
        Broken => cite(Status::Broken),
    }
}

fn worker(number: usize) -> WorkerId {
    WorkerId::new(format!("worker{number}"))
}

fn claim(summary: &str, cites: Cites) -> Claim {
    Claim { id: "F-001".into(), summary: summary.into(), evidence: evidence(cites, 1), ..Default::default() }
}

fn rules(max_rounds: u32) -> ConvergenceRules {
    ConvergenceRules {
        enabled: true,
        max_rounds,
        trust_agreement: false,
        blockers_only: false,
        needs_disproof_from: None,
        worth_a_round_from: None,
    }
}

type Stance = Option<(Verdict, Cites)>;

fn cast(finding: &FindingId, (verdict, cites): (Verdict, Cites)) -> CastVote {
    CastVote {
        finding: finding.clone(),
        verdict,
        basis: None,
        reason: "because".into(),
        evidence: evidence(cites, 2),
        severity: None,
        intended: false,
    }
}

fn replies_on(id: &FindingId, first_voter: usize, stances: &[Stance]) -> Vec<Reply> {
    let reply = |(stance, number): (&Stance, usize)| Reply {
        worker: worker(number),
        shown: vec![id.clone()],
        votes: stance.iter().map(|stance| cast(id, *stance)).collect(),
    };
    stances.iter().zip(first_voter..).map(reply).collect()
}

/// One finding by the first `authors` workers; each round lists the other workers' stances.
fn class_after(authors: usize, cites: Cites, rounds: &[&[Stance]]) -> Class {
    class_under(rules(3), authors, cites, rounds)
}

fn class_under(rules: ConvergenceRules, authors: usize, cites: Cites, rounds: &[&[Stance]]) -> Class {
    let items = (0..authors).map(|n| SourceItem { worker: worker(n), position: 0, claim: claim("x", cites) });
    let analysers = (0..authors + rounds[0].len()).map(worker).collect();
    let mut state = Convergence::seed(vec![items.collect()], analysers, rules, 1);
    for stances in rounds {
        state.apply_round(&replies_on(&FindingId::numbered('G', 1), authors, stances));
    }
    state.finalize();
    state.findings[0].class.unwrap()
}

#[test]
fn each_row_of_the_table() {
    let (yes, no) = (Some((Survives, Nothing)), Some((Refuted, Nothing)));
    let rows: &[(usize, Cites, &[Stance], Class)] = &[
        (2, Sound, &[], Class::FullConsensus),
        (2, Broken, &[], Class::Unverified),
        (1, Sound, &[], Class::Unverified),
        (1, Sound, &[None, Some((Unverifiable, Sound))], Class::Unverified),
        (2, Sound, &[None], Class::PartialConsensus),
        (1, Sound, &[yes, yes], Class::FullConsensus),
        (1, Sound, &[yes, None], Class::PartialConsensus),
        (1, Sound, &[yes, Some((SurvivesWithCaveat, Nothing))], Class::PartialConsensus),
        (1, Sound, &[yes, Some((Refuted, Broken))], Class::PartialConsensus),
        (1, Sound, &[Some((Refuted, Sound)), None], Class::WorkerUnique),
        (1, Nothing, &[no, no], Class::WorkerUnique),
        (1, Sound, &[no, no], Class::Contested),
        (2, Sound, &[Some((Refuted, Sound))], Class::Contested),
        (1, Sound, &[yes, Some((Refuted, Sound))], Class::Contested),
        (1, Broken, &[yes, yes], Class::Unverified),
        (1, Broken, &[yes, Some((Survives, Sound))], Class::FullConsensus),
    ];
    for (authors, cites, stances, class) in rows {
        assert_eq!(class_after(*authors, *cites, &[stances]), *class, "{authors} {cites:?} {stances:?}");
    }
}

#[test]
fn a_vote_changes_only_with_a_sound_citation() {
    let split: &[Stance] = &[Some((Survives, Nothing)), Some((Refuted, Sound))];
    assert_eq!(class_after(1, Sound, &[split, &[None, Some((Survives, Nothing))]]), Class::Contested);
    assert_eq!(class_after(1, Sound, &[split, &[None, Some((Survives, Sound))]]), Class::FullConsensus);
    assert_eq!(class_after(1, Sound, &[split, &[Some((Refuted, Sound)), None]]), Class::WorkerUnique);
}

#[test]
fn two_authors_are_enough_only_with_trust_agreement() {
    let class = |trust_agreement| {
        let items =
            (0..2).map(|n| SourceItem { worker: worker(n), position: 0, claim: claim("x", Sound) }).collect();
        let rules = ConvergenceRules { trust_agreement, ..rules(2) };
        Convergence::seed(vec![items], (0..3).map(worker).collect(), rules, 1).findings[0].class
    };
    assert_eq!((class(false), class(true)), (None, Some(Class::FullConsensus)));
}

#[test]
fn gaps_are_merged_rejected_or_left_unjudged() {
    let mut state = Convergence::seed(Vec::new(), vec![worker(0), worker(1)], rules(2), 1);
    let yes = Some((Survives, Nothing));
    let stances: [&[Stance]; 4] =
        [&[yes, None], &[yes, Some((Refuted, Nothing))], &[None, None], &[yes, yes]];
    let replies: Vec<_> =
        stances.iter().zip(1..).flat_map(|(s, n)| replies_on(&FindingId::numbered('C', n), 0, s)).collect();
    state.apply_gaps(
        &[claim("a", Sound), claim("b", Sound), claim("c", Sound), claim("d", Broken)],
        None,
        &replies,
    );
    let outcomes: Vec<_> = state.gaps.unwrap().into_iter().map(|gap| gap.outcome).collect();
    let merged = GapOutcome::Merged { finding: FindingId::numbered('G', 1) };
    assert_eq!(outcomes, [merged, GapOutcome::Rejected, GapOutcome::Unjudged, GapOutcome::Unjudged]);
    assert_eq!(state.findings[0].class, Some(Class::PartialConsensus));
}

#[test]
fn the_rule_groups_rewordings_and_keeps_opposites_apart() {
    let groups = |other: &str| {
        let analysis = |summary| Analysis { findings: vec![claim(summary, Sound)], ..Default::default() };
        let analyses = [
            (worker(0), analysis("The fee is added twice when a payment retries")),
            (worker(1), analysis(other)),
        ];
        grouping::by_rule(&grouping::source_items(&analyses)).len()
    };
    assert_eq!(groups("fee added twice when the card payment retries."), 1);
    assert_eq!(groups("The fee is not added twice when a payment retries"), 2);
    assert_eq!(groups("The tax is added twice when a payment retries"), 2);
}

#[test]
fn a_long_queue_is_split() {
    let item = |position| vec![SourceItem { worker: worker(0), position, claim: claim("x", Sound) }];
    let analysers = vec![worker(0), worker(1)];
    let state = Convergence::seed((0..100).map(item).collect(), analysers.clone(), rules(1), 1);
    let sizes: Vec<_> = state.plan_round(&analysers).iter().map(|part| part.findings.len()).collect();
    assert_eq!(sizes, [40, 40, 20]);
}

#[derive(Clone, Debug)]
struct Panel {
    analyses: Vec<(WorkerId, Analysis)>,
    proposal: Option<Vec<Vec<String>>>,
    /// Looked up by round, voter and finding.
    stances: Vec<Stance>,
    max_rounds: u32,
}

fn any_cites() -> impl Strategy<Value = Cites> {
    prop::sample::select(vec![Nothing, Sound, Sound, Broken])
}

fn any_stance() -> impl Strategy<Value = Stance> {
    prop::option::weighted(0.8, (prop::sample::select(Verdict::ALL), any_cites()))
}

fn any_panel() -> impl Strategy<Value = Panel> {
    let any_claim = (0..4usize, any_cites(), 0..2u8).prop_map(|(topic, cites, ticket)| Claim {
        summary: format!("topic {topic}"),
        ticket_ids: vec![format!("T-{ticket}")],
        evidence: evidence(cites, topic + 1),
        ..Default::default()
    });
    let analyses = prop::collection::vec(prop::collection::vec(any_claim, 0..5), 1..5).prop_map(|results| {
        let numbered = |(n, findings)| (worker(n), Analysis { findings, ..Default::default() });
        results.into_iter().enumerate().map(numbered).collect()
    });
    let ids = prop::collection::vec((0..24usize).prop_map(grouping::anonymous_id), 0..5);
    let proposal = prop::option::of(prop::collection::vec(ids, 0..6));
    (analyses, proposal, prop::collection::vec(any_stance(), 61), 1..=3u32).prop_map(
        |(analyses, proposal, stances, max_rounds)| Panel { analyses, proposal, stances, max_rounds },
    )
}

/// Every voter votes on every finding, its own and settled ones too, as a careless model might.
fn converge(panel: &Panel, arrive: impl Fn(&mut [Reply])) -> (Convergence, Vec<Assignment>) {
    let items = grouping::source_items(&panel.analyses);
    let groups =
        panel.proposal.as_ref().map_or_else(|| grouping::by_rule(&items), |p| grouping::enforce(&items, p));
    let analysers: Vec<_> = panel.analyses.iter().map(|(worker, _)| worker.clone()).collect();
    let mut state = Convergence::seed(groups, analysers.clone(), rules(panel.max_rounds), 7);
    let mut assigned = Vec::new();
    while let Some(round) = state.next_round(&analysers) {
        assert!(round <= panel.max_rounds, "rounds must end");
        let plan = state.plan_round(&analysers);
        let reply = |assignment: &Assignment| {
            let voter = state.analysers.iter().position(|worker| *worker == assignment.worker).unwrap();
            let stance =
                |at: usize| panel.stances[(round as usize * 23 + voter * 7 + at) % panel.stances.len()];
            let votes = state
                .findings
                .iter()
                .enumerate()
                .filter_map(|(at, finding)| Some(cast(&finding.id, stance(at)?)));
            let shown = state.findings.iter().map(|finding| finding.id.clone()).collect();
            Reply { worker: assignment.worker.clone(), shown, votes: votes.collect() }
        };
        let mut replies: Vec<_> = plan.iter().map(reply).collect();
        arrive(&mut replies);
        state.apply_round(&replies);
        assigned.extend(plan);
    }
    state.finalize();
    (state, assigned)
}

fn strength(class: Class) -> u8 {
    match class {
        Class::FullConsensus => 2,
        Class::PartialConsensus => 1,
        Class::Contested | Class::Unverified | Class::WorkerUnique => 0,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_source_item_is_lost_or_doubled(panel in any_panel()) {
        let (state, _) = converge(&panel, |_| ());
        let mut kept: Vec<_> = state.findings.iter().flat_map(|finding| finding.sources.clone()).collect();
        let mut given = grouping::source_items(&panel.analyses);
        kept.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        given.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        prop_assert_eq!(given.len(), panel.analyses.iter().map(|(_, analysis)| analysis.findings.len()).sum::<usize>());
        prop_assert_eq!(kept, given);
        for finding in &state.findings {
            prop_assert!(finding.sources.iter().all(|item| item.claim.ticket_ids == finding.ticket_ids));
        }
    }

    #[test]
    fn nobody_is_shown_or_votes_on_their_own_finding(panel in any_panel()) {
        let (state, assigned) = converge(&panel, |_| ());
        for finding in &state.findings {
            prop_assert!(finding.votes.iter().all(|vote| !finding.authors.contains(&vote.worker)));
            let mut shown_to = assigned.iter().filter(|part| part.findings.iter().any(|shown| shown.id == finding.id));
            prop_assert!(shown_to.all(|part| !finding.authors.contains(&part.worker)));
        }
        for part in &assigned {
            prop_assert!(!serde_json::to_string(&part.findings).unwrap().contains("worker"));
        }
    }

    #[test]
    fn the_order_of_arrival_changes_nothing(panel in any_panel(), turn in 0..4usize) {
        let mut late = panel.clone();
        late.analyses.reverse();
        late.analyses.rotate_left(turn % panel.analyses.len());
        let scramble = |replies: &mut [Reply]| {
            replies.reverse();
            replies.iter_mut().for_each(|reply| reply.votes.reverse());
        };
        prop_assert_eq!(converge(&late, scramble), converge(&panel, |_| ()));
    }

    #[test]
    fn rounds_end_with_every_finding_classified(panel in any_panel()) {
        let (state, _) = converge(&panel, |_| ());
        prop_assert!(state.rounds_applied <= panel.max_rounds);
        prop_assert!(state.findings.iter().all(|finding| finding.class.is_some()));
        prop_assert!(state.misclassified().is_empty());
        let mut forged = state.clone();
        forged.findings.iter_mut().for_each(|finding| finding.class = Some(Class::FullConsensus));
        let weaker = state.findings.iter().filter(|finding| finding.class != Some(Class::FullConsensus));
        prop_assert_eq!(forged.misclassified().len(), weaker.count());
    }

    #[test]
    fn a_silent_voter_never_improves_a_class(
        authors in 1..3usize,
        cites in any_cites(),
        others in prop::collection::vec(any_stance(), 1..4),
    ) {
        let with = |stance: Stance| class_after(authors, cites, &[&[others.as_slice(), &[stance]].concat()]);
        let silent = with(None);
        prop_assert_ne!(silent, Class::FullConsensus);
        prop_assert!(strength(silent) <= strength(with(Some((Survives, Nothing)))));
        prop_assert!(strength(silent) <= strength(class_after(authors, cites, &[&others])));
        prop_assert_eq!(silent, with(Some((Unverifiable, Sound))));
        prop_assert_eq!(silent, with(Some((Survives, Broken))));
    }

    #[test]
    fn a_finding_at_a_reviews_gate_falls_only_to_cited_code_and_with_no_support(
        cites in any_cites(),
        stances in prop::collection::vec(any_stance(), 1..4),
    ) {
        let class = |least| class_under(ConvergenceRules { needs_disproof_from: Some(least), ..rules(3) }, 1, cites, &[&stances]);
        let cast = || stances.iter().flatten();
        let is_disproved = cast().any(|stance| matches!(stance, (Refuted, Sound)))
            && !cast().any(|(verdict, _)| [Survives, SurvivesWithCaveat].contains(verdict));
        prop_assert_eq!(class(Severity::Medium) == Class::WorkerUnique, is_disproved);
        prop_assert_eq!(class(Severity::High), class_after(1, cites, &[&stances]));
    }

    #[test]
    fn a_voter_who_falls_silent_keeps_their_refutation(others in prop::collection::vec(any_stance(), 1..4)) {
        let first: Vec<_> = others.iter().map(|_| Some((Survives, Nothing))).chain([Some((Refuted, Nothing))]).collect();
        let second: Vec<_> = others.into_iter().chain([None]).collect();
        prop_assert_eq!(strength(class_after(1, Sound, &[&first, &second])), 0);
    }
}

#[test]
fn the_rule_finds_each_match_among_thousands_of_like_items() {
    let groups = |summary: fn(usize) -> String, line: fn(usize) -> usize| {
        let claim =
            |n| Claim { summary: summary(n), evidence: evidence(Sound, line(n)), ..Default::default() };
        let analysis = Analysis { findings: (0..1000).map(claim).collect(), ..Default::default() };
        let analyses: Vec<_> = (0..3).map(|n| (worker(n), analysis.clone())).collect();
        grouping::by_rule(&grouping::source_items(&analyses)).len()
    };
    assert_eq!(groups(|n| format!("the fee is added twice in path p{n}"), |_| 1), 1000);
    assert_eq!(groups(|_| "the fee is added twice".into(), |n| n + 1), 1000);
    assert_eq!(groups(|_| "the fee is added twice".into(), |_| 1), 1000);
}

#[test]
fn severity_moves_only_as_far_as_every_counted_voter_moves_it() {
    use crate::engine::results::Severity::{self, Critical, High, Low, Medium};
    let judged = |ratings: &[(Option<Severity>, Cites)]| {
        let claim = Claim { severity: High, ..claim("x", Sound) };
        let item = SourceItem { worker: worker(0), position: 0, claim };
        let mut state = Convergence::seed(vec![vec![item]], (0..3).map(worker).collect(), rules(1), 1);
        let stances: Vec<_> = ratings.iter().map(|(_, cites)| Some((Survives, *cites))).collect();
        let mut replies = replies_on(&FindingId::numbered('G', 1), 1, &stances);
        replies.iter_mut().zip(ratings).for_each(|(reply, (rating, _))| reply.votes[0].severity = *rating);
        state.apply_round(&replies);
        (state.findings[0].judged_severity(), state.findings[0].gate_severity())
    };
    assert_eq!(judged(&[]), (High, High));
    assert_eq!(judged(&[(Some(Low), Sound), (Some(Medium), Nothing)]), (Medium, Medium));
    assert_eq!(judged(&[(Some(Low), Sound), (None, Sound)]), (High, High));
    assert_eq!(judged(&[(Some(Low), Sound), (Some(Critical), Sound)]), (High, High));
    assert_eq!(judged(&[(Some(Low), Nothing), (Some(Low), Nothing)]), (Low, High));
    assert_eq!(judged(&[(Some(Low), Sound), (Some(Low), Broken)]), (Low, High));
    assert_eq!(judged(&[(Some(Critical), Nothing)]), (Critical, Critical));
}
