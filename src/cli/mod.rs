//! The command line: arguments, wiring and rendering.

mod audit;
mod certs;
mod check;
mod eval;
mod explain;
mod init;
mod inputs;
mod manifest_reader;
mod manifests;
mod output;
mod plan;
mod pod_groups;
mod requests;
mod schema;
mod serve;
mod status;
mod survey;
mod test;
mod values;
mod workload;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::builder::{BoolishValueParser, FalseyValueParser, TypedValueParser};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::diagnostic::Diagnostics;

/// How a command that did its job ended. An error is the third case, exit status 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    /// Exit status 0.
    Fine,
    /// Exit status 1: a denial or a finding.
    Findings,
}

/// Decides who gets into a Kubernetes cluster, and where they sit
#[derive(Parser)]
#[command(name = "usher", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Example:
  usher init && usher check && usher test

Exit status: 0 all is well; 1 a denial or finding; 2 usher could not do the job.";

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Args>),
    /// Show what the policies do to manifests
    Eval(eval::Args),
    /// Say why each policy did or did not act, and which nodes a pod fits
    Explain(explain::Args),
    /// Load the policies and report errors, conflicts and risks
    Check(check::Args),
    /// Run test suites, Rego tests and Gatekeeper suites
    Test(test::Args),
    /// Show what a policy edit in Git changes
    Plan(plan::Args),
    /// Find objects in the cluster that violate a rule or lack a change
    Audit(audit::Args),
    /// Say what the cluster's usher serves, and what is wrong with it
    Status(status::Args),
    /// Print webhook configurations and RBAC for the policies
    Manifests(manifests::Args),
    /// Write a starter policy repository
    Init(init::Args),
    /// Print the JSON Schema of policy files, for editors
    Schema(schema::Args),
    /// Make a CA and a serving certificate
    Certs(certs::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  usher completions bash > ~/.local/share/bash-completion/completions/usher")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
        #[command(flatten)]
        _policies: inputs::UnusedPolicyArgs,
    },
}

/// Runs the `usher` command with the process's arguments.
pub fn run() -> ExitCode {
    // The allocator asks for 2 MiB pages, which would triple the memory of an idle server. Failing to opt out is harmless.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    match dispatch(cli.command) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Err(error) => {
            match error.downcast_ref::<Diagnostics>() {
                Some(diagnostics) => output::report(&diagnostics.0),
                None => output::error(&format!("{error:#}")),
            }
            ExitCode::from(2)
        }
    }
}

/// kubectl runs a binary named `kubectl-usher` as `kubectl usher`, and the usage lines should say so.
fn command() -> clap::Command {
    let program = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-usher");
    let command = Cli::command().mut_subcommands(|command| command.mut_args(lenient_if_switch));
    command.bin_name(if is_plugin { "kubectl usher" } else { "usher" })
}

/// A switch's variable is as often `1` or `yes` as `true`.
fn lenient_if_switch(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let is_off = |word: OsString| {
        FalseyValueParser::new().parse_ref(&clap::Command::new("usher"), None, &word).is_ok_and(|on| !on)
    };
    // clap takes a variable for the flag whatever its value, and would hold it against the flags that it excludes.
    if flag.get_env().and_then(std::env::var_os).is_some_and(is_off) {
        return flag.env(None);
    }
    flag.value_parser(BoolishValueParser::new())
}

fn dispatch(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Serve(args) => serve::run(*args),
        Command::Eval(args) => eval::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Status(args) => status::run(args),
        Command::Manifests(args) => manifests::run(args),
        Command::Init(args) => init::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Certs(args) => certs::run(args),
        Command::Completions { shell, .. } => {
            // The generator panics if it cannot write, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "usher", &mut script);
            output::stdout().write_all(&script)?;
            Ok(Outcome::Fine)
        }
    }
}
