from bayes_aarm.reports.outputs import register


def test_only_a_commands_own_unedited_leftovers_are_removed(tmp_path):
    files = {name: tmp_path / name for name in ("kept", "stale", "edited", "other", "users")}
    for name, file in files.items():
        file.write_text(name)
    register(tmp_path, "fit", [files["other"]])
    register(tmp_path, "compare", [files[name] for name in ("kept", "stale", "edited")])
    files["edited"].write_text("with a note")
    register(tmp_path, "compare", [files["kept"]])
    assert [name for name, file in files.items() if not file.exists()] == ["stale"]
