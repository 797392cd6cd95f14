- id: helmhold-check
  name: helmhold check
  description: Fails a commit that would uninstall a Helm release or lose its data.
  language: python
  entry: helmhold check --ref HEAD --tracked
  # pre-commit does not list deleted files, and those are the ones that matter most.
  always_run: true
  pass_filenames: false
  stages: [pre-commit]
  minimum_pre_commit_version: 3.2.0
