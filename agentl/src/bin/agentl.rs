//! The `agentl` command.

fn main() -> std::process::ExitCode {
    agentl::__private::main()
}
