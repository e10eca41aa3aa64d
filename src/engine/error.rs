//! Why a policy could not be evaluated.

use crate::message::Message;
use crate::rego;

#[derive(Clone, Debug)]
pub struct Error {
    pub message: Message,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The policy does not fit the request.
    Policy,
    /// Time or memory ran out, so another try would only cost as much again.
    Limit,
    /// Cluster data could not be had.
    Cluster,
}

impl Error {
    pub fn policy(message: impl Into<Message>) -> Self {
        Self { message: message.into(), cause: Cause::Policy }
    }
}

impl From<rego::Error> for Error {
    fn from(rego::Error { message, cause }: rego::Error) -> Self {
        let cause = match cause {
            rego::Cause::Policy | rego::Cause::Depth => Cause::Policy,
            rego::Cause::Time | rego::Cause::Size | rego::Cause::Overloaded => Cause::Limit,
            rego::Cause::Cluster => Cause::Cluster,
        };
        Self { message, cause }
    }
}
