//! The derives that every part of a result has.

/// Declares results, which `--json` prints in camelCase.
macro_rules! outputs {
    ($($item:item)+) => {$(
        #[derive(serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )+};
}
pub(crate) use outputs;
