//! The distances that Syzygy tables do not hold: `dtm`, `dtw` and `dtc`.
//!
//! Their sources are asked while the engine reads, and the moves are then ranked again with the new
//! distances. If no source is configured, all this costs a probe one branch.

mod distances;
mod native;
mod op1;

use std::{path::PathBuf, sync::Arc};

use futures_util::{TryFutureExt, future::try_join3};
use shakmaty::variant::VariantPosition;
use syzring_engine::{Metric, Report, Request, Scope};

use self::{
    distances::Distances,
    native::{Library, Native},
    op1::Op1,
};
use super::{
    error::QueryError,
    question::{Answer, DtcMode, Question},
};

pub use self::native::{HelperArgs, run_helper};

#[derive(clap::Args)]
#[command(next_help_heading = "Other distances")]
pub struct SourceArgs {
    /// A folder of Prophet tables, for the distance to mate. Repeatable
    ///
    /// Needs a build with --features prophet.
    #[arg(long, value_name = "DIR")]
    prophet: Vec<PathBuf>,

    /// The folder of antichess-tb tables, for the distance to a win in antichess
    ///
    /// Needs a build with --features antichess-tb.
    #[arg(long, value_name = "DIR")]
    antichess_tb: Vec<PathBuf>,

    /// An Op1 server, http or https, for the distance to conversion with 8 pieces
    #[arg(long, value_name = "URL")]
    op1_endpoint: Option<String>,
}

impl SourceArgs {
    pub fn any(&self) -> bool {
        !self.prophet.is_empty() || !self.antichess_tb.is_empty() || self.op1_endpoint.is_some()
    }

    pub fn open(&self) -> anyhow::Result<Sources> {
        if !self.any() {
            return Ok(Sources::default());
        }
        Ok(Sources(Some(Arc::new(Configured {
            op1: self.op1_endpoint.as_deref().map(Op1::new).transpose()?,
            prophet: Native::start(Library::Prophet, &self.prophet)?,
            antichess_tb: Native::start(Library::AntichessTb, &self.antichess_tb)?,
        }))))
    }
}

/// The configured sources of other distances. The default value has none.
#[derive(Clone, Default)]
pub struct Sources(Option<Arc<Configured>>);

struct Configured {
    op1: Option<Op1>,
    prophet: Option<Native>,
    antichess_tb: Option<Native>,
}

impl Sources {
    pub fn any(&self) -> bool {
        self.0.is_some()
    }

    /// Asks the engine, and adds every other distance that is to be had.
    ///
    /// The rarer cases are boxed, so that the future of a plain probe stays small.
    pub async fn answer(
        &self,
        question: Question,
        request: &mut Request,
        position: &VariantPosition,
    ) -> Result<Answer, QueryError> {
        let Question::Probe { scope, dtc } = question else {
            return Ok(Answer::Mainline(Box::pin(request.mainline(position)).await?));
        };
        let report = match &self.0 {
            Some(sources) if scope.metric == Metric::Dtz => {
                Box::pin(sources.probe(request, position, scope, dtc)).await?
            }
            _ => request.probe(position, scope).await?,
        };
        Ok(Answer::Probe(report))
    }
}

impl Configured {
    /// Probes the Syzygy tables and the other sources at the same time, and merges their answers.
    async fn probe(
        &self,
        request: &mut Request,
        position: &VariantPosition,
        scope: Scope,
        mode: DtcMode,
    ) -> Result<Report, QueryError> {
        let dtc = async {
            match (&self.op1, position) {
                (Some(op1), VariantPosition::Chess(chess)) => op1.ask(chess, scope, mode).await,
                _ => Ok(Distances::default()),
            }
        };
        let native = match position {
            VariantPosition::Chess(_) => self.prophet.as_ref(),
            VariantPosition::Antichess(_) => self.antichess_tb.as_ref(),
            _ => None,
        };
        let to_end = async {
            match native {
                Some(native) => native.ask(position, scope).await,
                None => Ok(Distances::default()),
            }
        };
        // The engine is polled last, so that the other lookups are under way while it decodes.
        let syzygy = request.probe(position, scope).err_into::<QueryError>();
        let (dtc, to_end, mut report) =
            try_join3(dtc.err_into(), to_end.err_into(), syzygy).await?;

        dtc.fill(&mut report, |it| &mut it.dtc);
        if let Some(native) = native {
            to_end.fill(&mut report, |it| native.library().field(it));
        }
        report.rank(position);
        Ok(report)
    }
}
