name: policies
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/usher
          key: usher-{{version}}
      - name: Install usher
        if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked kube-usher --version {{version}}
      - run: |
          usher check{{flag}} -o github
      - run: |
          usher test{{flag}}
      - name: Show what the pull request changes
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          usher plan{{flag}} --from "$BASE" -o markdown examples >> "$GITHUB_STEP_SUMMARY"
