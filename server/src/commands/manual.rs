//! Man pages and shell completions, made from the definitions that parse the command line.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Context;
use clap_complete::Shell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the completions for a shell
    Completions {
        /// The shell that will read them
        shell: Shell,
    },
    /// Write a man page for the server and for each command
    Man {
        /// The folder for them, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub fn run(command: Command, mut definitions: clap::Command) -> anyhow::Result<()> {
    match command {
        Command::Completions { shell } => {
            // The generator panics if it cannot write, as into a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definitions, "syzring", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Man { folder } => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(definitions, &folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display())),
    }
}
