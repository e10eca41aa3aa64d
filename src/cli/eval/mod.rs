//! `usher eval`: what the policies do to manifests.

mod render;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::inputs::warn_of_unread_kinds;
use super::manifest_reader::ManifestReader;
use super::requests::{RequestArgs, outcome_of};
use super::{Outcome, output};
use crate::engine::{Context, Decision};
use crate::json::Json;
use crate::message::Audience;
use crate::review::Review;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  usher eval deployment.yaml\n  helm template ./chart | usher eval - --live -o json")]
pub struct Args {
    /// Manifests, Lists or AdmissionReviews: files, folders, or `-` for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// What to print
    #[arg(short, long, value_enum, value_name = "FORMAT", env = "USHER_OUTPUT", default_value_t)]
    output: Format,
    /// Also show the annotation usher.dev/changes, in which usher records its changes
    #[arg(long, env = "USHER_SHOW_RECEIPT")]
    show_receipt: bool,
    #[command(flatten)]
    request: RequestArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// The changes, with their reasons
    #[default]
    Diff,
    /// The resulting manifests
    Yaml,
    /// An array with the result for each object
    Json,
}

/// One input with what became of it.
struct Evaluated {
    review: Review,
    decision: Decision,
    before: Json,
    /// It differs from `before` by the policies' changes alone, not by what the API server would add.
    after: Json,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let policies = args.request.source.load(&args.request.cluster.kube)?.policies;
    let reader = ManifestReader::new(Audience::Requester);
    let manifests = reader.read(&args.files)?;
    let live = args.request.cluster.connect()?;
    let context = args.request.context(&policies, live.clone(), &manifests)?;
    let context = Context { shows_receipts: args.show_receipt, ..context };
    let reviews = args.request.reviews(&manifests, live.as_deref(), &policies, &context)?;

    let evaluate = |review: Review| {
        let decision = policies.admit(&review, &context);
        let [before, after] = policies.as_written(&review, &decision.object, &context);
        Evaluated { review, decision, before, after }
    };
    let results: Vec<Evaluated> = reviews.into_iter().map(evaluate).collect();
    warn_of_unread_kinds(live.as_deref());

    let stream: Box<dyn Write> = match args.output {
        Format::Diff => Box::new(output::stdout()),
        Format::Yaml | Format::Json => Box::new(output::unfiltered_stdout()),
    };
    let mut out = BufWriter::new(stream);
    match args.output {
        Format::Diff => render::diff(&mut out, &results)?,
        Format::Yaml => render::yaml(&mut out, &results)?,
        Format::Json => render::json(&mut out, &results)?,
    }
    out.flush()?;
    let outcome = outcome_of(results.iter().map(|result| &result.decision));
    // The process ends here, which frees them faster.
    std::mem::forget((results, context));
    reader.finish(outcome?)
}
