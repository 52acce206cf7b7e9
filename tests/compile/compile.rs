//! Compile errors, and source that `apply` has rewritten.

mod apply;

/// One test, because every case shares trybuild's project.
#[test]
fn each_mistake_gives_one_error_and_applied_source_compiles() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("ui/*.rs");
    // The first build trains and rewrites its own source. The second has only that source to go on.
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("main.rs");
    std::fs::write(&program, include_str!("self_training.rs").replace('\n', "\r\n")).unwrap();
    std::fs::write(folder.path().join("included.txt"), "seed").unwrap();
    cases.pass(&program);
    drop(cases);

    let rewritten = std::fs::read_to_string(&program).unwrap();
    assert!(rewritten.contains("fn depth() -> i8 {\r\n    -3 // a comment\r\n}"), "{rewritten}");
    assert!(rewritten.ends_with(
        &include_str!("self_training.rs").split_once("fn trained()").unwrap().1.replace('\n', "\r\n")
    ));
    trybuild::TestCases::new().pass(&program);
    assert!(folder.path().join("evaluated").exists());
}

#[test]
fn no_case_gives_a_second_error() {
    for file in std::fs::read_dir("ui").unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "stderr") {
            let errors = std::fs::read_to_string(&file)
                .unwrap()
                .lines()
                .filter(|line| line.starts_with("error"))
                .count();
            assert_eq!(errors, 1, "{}", file.display());
        }
    }
}
