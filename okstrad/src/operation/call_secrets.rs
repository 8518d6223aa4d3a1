//! Gives a call the secrets of the project that it is about.

use super::call::Call;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Run;
use crate::runtime::project_secrets::find;
use crate::support::blocking;
use crate::support::error::Result;
use crate::support::secrets::Secrets;

impl Call {
    /// Returns this call with the secrets of the caller's project, which are looked up on first use.
    pub fn with_lazy_secrets(&self) -> Self {
        let call = self.clone();
        Self { env: self.env.finding_secrets(move || call.find_secrets(None, None)), ..self.clone() }
    }

    /// Returns this call with the secrets of the project in which it is about to create a run.
    pub async fn with_secrets_for_new_run(
        &self,
        review: Option<ReviewSpec>,
        check: Option<String>,
    ) -> Result<Self> {
        let call = self.clone();
        let secrets = blocking(move || Ok(call.find_secrets(review.as_ref(), check.as_deref()))).await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    /// Returns this call with the secrets of the run's project, whatever the caller's directory.
    pub async fn with_secrets_of(&self, run: &Run) -> Result<Self> {
        let (env, home, run) = (self.env.clone(), self.app.home.clone(), run.clone());
        let secrets = blocking(move || {
            let check = std::fs::read_to_string(home.typed_check(&run.id)).ok();
            Ok(find(&env, &home, &run.root, &run.spec.checkout, run.spec.review.as_ref(), check.as_deref()))
        })
        .await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    fn find_secrets(&self, review: Option<&ReviewSpec>, check: Option<&str>) -> Secrets {
        match self.repository() {
            Ok(repository) => {
                find(&self.env, &self.app.home, &repository.root, &repository.checkout, review, check)
            }
            Err(_) => Secrets::of(&self.env.without_secrets()),
        }
    }
}
