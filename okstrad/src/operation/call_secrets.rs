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
        Self { env: self.env.finding_secrets(move || call.find_secrets(None)), ..self.clone() }
    }

    /// Returns this call with the secrets of the project in which it is about to create a run.
    pub async fn with_secrets_for_new_run(&self, review: Option<ReviewSpec>) -> Result<Self> {
        let call = self.clone();
        let secrets = blocking(move || Ok(call.find_secrets(review.as_ref()))).await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    /// Returns this call with the secrets of the run's project, whatever the caller's directory.
    pub async fn with_secrets_of(&self, run: &Run) -> Result<Self> {
        let (env, run) = (self.env.clone(), run.clone());
        let secrets =
            blocking(move || Ok(find(&env, &run.root, &run.spec.checkout, run.spec.review.as_ref()))).await?;
        Ok(Self { env: self.env.with_secrets(secrets), ..self.clone() })
    }

    fn find_secrets(&self, review: Option<&ReviewSpec>) -> Secrets {
        match self.repository() {
            Ok(repository) => find(&self.env, &repository.root, &repository.checkout, review),
            Err(_) => Secrets::of(&self.env.without_secrets()),
        }
    }
}
