use crate::*;
pub fn test(_: &[PathBuf], _: &Settings, _: Option<&str>) -> Result<ExitCode, Failure> {
    Err(String::new())
}
