//! What can be asked about a position, and how it is answered. Single requests, batches and the
//! command line all ask through here.

use syzring_engine::{Mainline, Report, Request, Scope};

use crate::{
    failure::Failure,
    position::{AnyPosition, with_position},
    sources::Sources,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Probe { scope: Scope, dtc: DtcMode },
    Mainline,
}

/// For which positions a client wants the distance to conversion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DtcMode {
    Never,
    /// Only where there are too many pieces for Syzygy tables.
    #[default]
    Auxiliary,
    Always,
}

#[derive(Debug)]
pub enum Answer {
    Probe(Report, Scope),
    Mainline(Mainline),
}

impl Question {
    pub async fn ask(
        self,
        request: &mut Request,
        sources: &Sources,
        position: &AnyPosition,
    ) -> Result<Answer, Failure> {
        Ok(match self {
            Question::Probe { scope, dtc } => {
                Answer::Probe(sources.probe(request, position, scope, dtc).await?, scope)
            }
            Question::Mainline => {
                // Boxed, so that the future of the usual question stays small.
                let line =
                    async { with_position!(position, |typed| request.mainline(typed).await) };
                Answer::Mainline(Box::pin(line).await?)
            }
        })
    }
}

impl Answer {
    /// Whether more tables would leave it as it is.
    pub fn is_complete(&self) -> bool {
        !matches!(self, Answer::Probe(report, _) if report.lacks_table)
    }
}
