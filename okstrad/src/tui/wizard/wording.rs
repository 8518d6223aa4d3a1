//! The wizard's words, in English and Korean.

use crate::engine::keyword::keywords;
use crate::engine::task::TaskType;

keywords! {
    pub enum Language {
        English = "en" | "english",
        Korean = "ko" | "korean",
    }
}

/// English, then Korean.
#[derive(Clone, Copy)]
pub struct Phrase(&'static str, &'static str);

impl Language {
    pub fn say(self, Phrase(english, korean): Phrase) -> &'static str {
        if self == Self::Korean { korean } else { english }
    }
}

pub const ASK_TASK: Phrase = Phrase(
    "Which task? Choose one, or type a name for a new one.",
    "어떤 작업인가요? 목록에서 고르거나 새 작업의 이름을 입력하세요.",
);
pub const ASK_TYPE: Phrase = Phrase("What kind of run?", "어떤 유형으로 실행할까요?");
pub const ASK_BRIEF: Phrase = Phrase(
    "What do you want to know? Type it, or the path of a brief.",
    "무엇을 알고 싶은가요? 직접 입력하거나 브리프 파일의 경로를 적으세요.",
);
pub const ASK_SUBJECT: Phrase = Phrase(
    "What is to be discussed? Type a sentence, a link, or the path of a brief.",
    "무엇을 논의할까요? 한 문장, 링크, 또는 브리프 파일의 경로를 적으세요.",
);
pub const ASK_BASE: Phrase = Phrase(
    "Which code? Choose one, or type any branch, tag or commit.",
    "어떤 코드를 볼까요? 목록에서 고르거나 브랜치, 태그, 커밋을 입력하세요.",
);
pub const ASK_ROSTER: Phrase = Phrase(
    "Which workers? Choose a roster, or type one such as claude:opus,codex.",
    "어떤 워커를 쓸까요? 목록에서 고르거나 claude:opus,codex처럼 입력하세요.",
);
pub const ASK_TO_START: Phrase = Phrase("Start it now? [y/N]", "지금 시작할까요? [y/N]");

pub const NEW_TASK: Phrase =
    Phrase("A new task, named from the request", "새 작업 (이름은 요청에서 정합니다)");
pub const RECOMMENDED: Phrase = Phrase("recommended next", "다음 단계로 추천");
pub const SAME_BRIEF: Phrase = Phrase("The task's last brief", "이 작업의 마지막 브리프");
pub const OWN_DISCUSSION: Phrase = Phrase("Continue the task's own discussion", "이 작업의 논의 이어가기");
pub const WORKING_TREE: Phrase =
    Phrase("The working tree, with uncommitted changes", "현재 작업 트리 (커밋하지 않은 변경 포함)");
pub const USUAL_ROSTER: Phrase = Phrase("The default roster", "기본 구성");
pub const CHECKS_ITSELF: Phrase = Phrase("One provider checks itself", "한 제공자가 스스로를 검증");
pub const THE_COMMAND: Phrase = Phrase("The command is:", "실행할 명령:");

pub const NEEDS_AN_ANSWER: Phrase = Phrase("This question needs an answer", "이 질문에는 답이 필요합니다");
pub const NOT_A_CHOICE: Phrase = Phrase("That is not one of the choices", "목록에 없는 답입니다");
pub const NOT_A_TASK_KEY: Phrase =
    Phrase("A task's name is `id` or `group/id`", "작업 이름은 `id` 또는 `group/id` 형식이어야 합니다");
pub const TASK_IS_BUSY: Phrase = Phrase("That task has an active run", "그 작업은 이미 실행 중입니다");
pub const NO_SUCH_FILE: Phrase = Phrase("There is no such file", "그런 파일이 없습니다");
pub const NO_SUCH_COMMIT: Phrase =
    Phrase("There is no such branch, tag or commit", "그런 브랜치, 태그, 커밋이 없습니다");
pub const BAD_ROSTER: Phrase = Phrase("That roster cannot be used", "사용할 수 없는 워커 구성입니다");
pub const INPUT_ENDED: Phrase =
    Phrase("the input ended before the last question", "마지막 질문 전에 입력이 끝났습니다");
pub const TRY_JSON: Phrase = Phrase(
    "Without a terminal, use `okstra wizard --json`.",
    "터미널이 없다면 `okstra wizard --json`을 사용하세요.",
);

/// `None` for a type that `okstra run` does not start.
pub fn purpose(task_type: TaskType) -> Option<Phrase> {
    Some(match task_type {
        TaskType::RequirementsDiscovery => {
            Phrase("Work out what a vague request needs", "모호한 요청에서 요구사항 찾기")
        }
        TaskType::ErrorAnalysis => Phrase("Find the cause of a bug", "버그의 원인 찾기"),
        TaskType::CodeReview => Phrase("Review the current branch", "현재 브랜치 리뷰하기"),
        TaskType::ProjectAnalysis => Phrase("Understand the project", "프로젝트 파악하기"),
        TaskType::FeatureAnalysis => Phrase("Understand how a feature works", "기능의 동작 파악하기"),
        TaskType::ChangeImpactAnalysis => {
            Phrase("See what a change would touch", "변경이 미칠 영향 알아보기")
        }
        TaskType::ImprovementDiscovery => Phrase("Find what is worth improving", "개선할 만한 곳 찾기"),
        TaskType::OptionSelection => Phrase("Choose between ways to build it", "구현 방안 고르기"),
        TaskType::TechnicalVerification => Phrase("Try an assumption out", "기술적 가정을 실험으로 검증하기"),
        TaskType::Planning => Phrase("Plan it in stages", "단계별 구현 계획 세우기"),
        TaskType::Implementation => {
            Phrase("Build a stage of the approved plan", "승인된 계획의 한 단계 구현하기")
        }
        TaskType::FinalVerification => Phrase("Check the whole result", "전체 결과 최종 검증하기"),
        TaskType::Discussion => {
            Phrase("Settle a question before any work starts", "작업을 시작하기 전에 논의하고 결정하기")
        }
        TaskType::ReleaseHandoff | TaskType::Recheck | TaskType::Fix => return None,
    })
}
