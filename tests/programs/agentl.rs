//! The `agentl` binary again, because tests can find only the binaries of their own package.

fn main() -> std::process::ExitCode {
    agentl::__private::main()
}
