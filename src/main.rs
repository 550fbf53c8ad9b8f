//! The `driftlock` program.

fn main() -> std::process::ExitCode {
    driftlock::run()
}
