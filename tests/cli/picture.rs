//! The README's picture, which `scripts/render-picture` saves.

use crate::support::{Scratch, repo, tool};

const PICTURE: &str = "docs/picture.svg";

#[test]
fn the_picture_shows_what_the_commands_print() {
    let policy = std::fs::read_to_string(repo("tests/data/picture/policy.yaml")).unwrap();
    let dir = Scratch::with(&[("policies/batch.yaml", &policy)]);
    dir.write("cluster.yaml", std::fs::read(repo("tests/data/picture/cluster.yaml")).unwrap());
    // The plan names the commit, so that has to be the same each time.
    for args in ["init --initial-branch=main --object-format=sha1", "add policies", "commit --message=Start"] {
        let mut git = tool("git", &[]).args(args.split(' ')).cwd(dir.path());
        for role in ["AUTHOR", "COMMITTER"] {
            for (part, value) in [("NAME", "docs"), ("EMAIL", "docs@example.com"), ("DATE", "2030-01-01T00:00:00Z")] {
                git = git.env(&format!("GIT_{role}_{part}"), value);
            }
        }
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").ok();
    }

    let rule = "  validate:\n    - require: not input.object.spec.hostNetwrok\n";
    let mut shown = Vec::new();
    for (edited, command, status) in [
        (policy.clone() + rule, "check", 1),
        (policy.replace("pool: batch", "pool: spot"), "plan --from main --resources cluster.yaml", 0),
    ] {
        dir.write("policies/batch.yaml", edited);
        let output = dir.usher(&Vec::from_iter(command.split(' '))).env("CLICOLOR_FORCE", "1").run().exits(status);
        shown.push(format!("\x1b[1m$ usher {command}\x1b[0m\n{}{}", output.stderr, output.stdout));
    }
    // The dark colours are hard to read on black, so the bright ones take their place.
    let mut palette = anstyle_svg::VGA;
    palette.0.copy_within(9.., 1);
    let picture = anstyle_svg::Term::new().palette(palette).render_svg(&shown.join("\n"));
    assert!(picture.contains("did you mean") && picture.contains("no room for"), "{shown:?}");
    if std::env::var_os("USHER_TEST_SAVE").is_some() {
        std::fs::write(repo(PICTURE), &picture).unwrap();
    }
    assert!(std::fs::read_to_string(repo(PICTURE)).unwrap() == picture, "run scripts/render-picture");
}
